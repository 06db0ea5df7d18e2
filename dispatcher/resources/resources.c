#include "dispatcher/resources/resources.h"

/* In the order in which they are searched, and documented. */
const struct resource *const native_resources[] = {
    &job_resource,     //
    &queue_resource,   //
    &caller_resource,  //
    &service_resource, //
    &console_resource, //
    NULL,
};
