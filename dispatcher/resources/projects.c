#include "dispatcher/resources/resources.h"

static const struct field parameters[] = {
    {PARAMETER("id", text), .rule = &project_name_rule, .help = "The project's name."},
    {0},
};

static const struct field order = {SHAPE_OF("ProjectOrder", project_table)};
static const struct field change = {SHAPE("ProjectChange", named_by_path), .item = &order};
static const struct field project = {WRITTEN("Project", project_table)};

static const struct field page_fields[] = {
    {ALWAYS("projects", list), .item = &project, .help = "By name."},
    {NEXT_PAGE},
    {0},
};
static const struct field page = {SHAPE("ProjectPage", page_fields)};

static const struct route routes[] = {
    {"GET", "/v1/projects", SCOPE_READ, projects_list, "listProjects",
     "List the projects that the key may see", .parameters = {"cursor"}, .gives = &page},
    {"POST", "/v1/projects", SCOPE_OPERATOR, projects_store, "createProject", "Make a project",
     .takes = &order, .gives = &project, .statuses = {201, 409, 429}},
    {"GET", "/v1/projects/{id}", SCOPE_READ, projects_show, "getProject", "Show a project",
     .gives = &project},
    {"PUT", "/v1/projects/{id}", SCOPE_OPERATOR, projects_store, "applyProject",
     "Make or replace a project", .takes = &change, .gives = &project,
     .statuses = {201, 200, 409, 429}},
    {"DELETE", "/v1/projects/{id}", SCOPE_OPERATOR, projects_delete, "deleteProject",
     "Delete a project", .gives = &deletion_shape, .statuses = {409}},
    {0},
};

const struct resource project_resource = {"projects", "Tenants, and their settings.", routes,
                                          parameters};
