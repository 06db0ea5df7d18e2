#include "lib/base/units.h"
#include "tests/unit/expect.h"
#include "worker/run/pages.h"

static void keep_numbered(struct pages *pages, int number, size_t size)
{
    g_autofree char *blob = g_strdup_printf("blob-%d", number);
    json_auto_t *page = json_pack("[i]", number);
    pages_keep(pages, "ours", blob, page, size);
}

static void a_project_finds_its_latest_small_pages(G_GNUC_UNUSED void **state)
{
    struct event_base *base = event_base_new();
    struct pages *pages = pages_new(base);
    for (int number = 0; number < 20; number++) {
        keep_numbered(pages, number, 32 * KIB);
    }
    keep_numbered(pages, 20, MIB);
    for (int number = 0; number <= 20; number++) {
        g_autofree char *blob = g_strdup_printf("blob-%d", number);
        json_t *item = json_array_get(pages_find(pages, "ours", blob), 0);
        assert_int_equal(json_integer_value(item), number >= 12 && number < 20 ? number : 0);
        assert_null(pages_find(pages, "theirs", blob));
    }
    assert_null(pages_find(pages, "ours", "blob-0"));
    pages_free(pages);
    event_base_free(base);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_project_finds_its_latest_small_pages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
