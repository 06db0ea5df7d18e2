#include "dispatcher/resources/resources.h"

/* In the order in which they are searched, and documented. */
const struct resource *const native_resources[] = {
    &job_resource,             //
    &batch_resource,           //
    &file_resource,            //
    &pipeline_resource,        //
    &schedule_resource,        //
    &event_resource,           //
    &sandbox_resource,         //
    &sandbox_command_resource, //
    &sandbox_file_resource,    //
    &template_resource,        //
    &project_resource,         //
    &key_resource,             //
    &secret_resource,          //
    &queue_resource,           //
    &caller_resource,          //
    &service_resource,         //
    &openapi_resource,         //
    &console_resource,         //
    NULL,
};
