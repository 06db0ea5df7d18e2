#include "dispatcher/resources/resources.h"
#include "schemas/template.h"

static const struct field parameters[] = {
    {PARAMETER("id", text), .rule = &job_ref_rule, .help = "A name, an id, or `step:KEY`."},
    {0},
};

static const struct field order = {SHAPE_OF("TemplateOrder", template_order_table)};

static const struct field summary_fields[] = {
    {NULLABLE("name", text), .help = "The name that it was found by, or given."},
    {ALWAYS("id", text), .help = "`sha256:` and its digest."},
    {ALWAYS("digest", text), .help = "Of its manifest, in hex."},
    {ALWAYS("layers", count), .help = "How many it has."},
    {ALWAYS("size", count), .help = "Of all of them as they are stored, in bytes."},
    {SOMETIMES("updated_at", time), .help = "When it got its name."},
    {SOMETIMES("sandbox", text), .help = "The live sandbox of which it is a snapshot."},
    {SOMETIMES("build", text), .help = "The build by E2B's SDK that made it."},
    {SOMETIMES("limits", some_limits), .help = "What that build asked for its sandboxes."},
    {0},
};
const struct field template_summary_shape = {SHAPE("TemplateSummary", summary_fields)};

static const struct field manifest = {WRITTEN("Manifest", manifest_table)};

static const struct field template_fields[] = {
    {ALWAYS("manifest", shape), .item = &manifest, .help = "Its layers and settings."},
    {0},
};
static const struct field template = {SHAPE("Template", template_fields),
                                      .item = &template_summary_shape};

static const struct field page_fields[] = {
    {ALWAYS("templates", list), .item = &template_summary_shape,
     .help = "`base`, and then by name."},
    {NEXT_PAGE},
    {0},
};
static const struct field page = {SHAPE("TemplatePage", page_fields)};

static const struct route routes[] = {
    {"GET", "/v1/templates", SCOPE_READ, templates_list, "listTemplates",
     "List the templates that have names", .parameters = {"cursor"}, .gives = &page},
    {"POST", "/v1/templates", SCOPE_ADMIN, templates_make, "createTemplate",
     "Make a template of layers, or name one", .takes = &order, .gives = &template,
     .statuses = {201, 409, 429}},
    {"GET", "/v1/templates/{id}", SCOPE_READ, templates_show, "getTemplate", "Show a template",
     .gives = &template},
    {"DELETE", "/v1/templates/{id}", SCOPE_ADMIN, templates_delete, "deleteTemplate",
     "Take a template's name away", .gives = &deletion_shape},
    {0},
};

const struct resource template_resource = {"templates", "Sandboxes' root filesystems.", routes,
                                           parameters};
