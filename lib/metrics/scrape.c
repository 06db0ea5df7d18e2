#include "lib/metrics/scrape.h"

#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/digest/digest.h"

/* Fields of /proc/self/stat, counted from the one after the program's name. */
enum {
    STAT_USER_TICKS = 11,
    STAT_SYSTEM_TICKS = 12,
    STAT_START_TICKS = 19,
    STAT_RESIDENT_PAGES = 21,
};

struct attachment {
    scrape_source *source;
    void *context;
};

static GSList *attachments;

void scrape_attach(scrape_source *source, void *context)
{
    struct attachment attachment = {source, context};
    attachments = g_slist_prepend(attachments, g_memdup2(&attachment, sizeof attachment));
}

void scrape_detach(const void *context)
{
    for (GSList *at = attachments; at; at = at->next) {
        if (((struct attachment *)at->data)->context == context) {
            g_free(at->data);
            attachments = g_slist_delete_link(attachments, at);
            return;
        }
    }
}

static void put_usage(struct metrics_page *page)
{
    g_autofree char *text = NULL;
    if (!g_file_get_contents("/proc/self/stat", &text, NULL, NULL)) {
        return;
    }
    g_auto(GStrv) words = g_strsplit(strrchr(text, ')') + 2, " ", -1);
    double stat[STAT_RESIDENT_PAGES + 1] = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(stat) && words[i]; i++) {
        stat[i] = g_ascii_strtod(words[i], NULL);
    }
    double ticks = (double)sysconf(_SC_CLK_TCK);
    /* Once, since the two clocks are not read at one instant, and a change means a restart. */
    static int64_t booted_ms;
    booted_ms = booted_ms ?: clock_wall_ms() - clock_boot_ms();
    metrics_put(page, METRIC_STARTED, (double)booted_ms / 1000 + stat[STAT_START_TICKS] / ticks);
    metrics_put(page, METRIC_CPU, (stat[STAT_USER_TICKS] + stat[STAT_SYSTEM_TICKS]) / ticks);
    metrics_put(page, METRIC_MEMORY, stat[STAT_RESIDENT_PAGES] * (double)sysconf(_SC_PAGESIZE));
}

static void put_descriptors(struct metrics_page *page)
{
    g_autoptr(GDir) folder = g_dir_open("/proc/self/fd", 0, NULL);
    struct rlimit most;
    if (folder && getrlimit(RLIMIT_NOFILE, &most) == 0) {
        size_t count = 0;
        while (g_dir_read_name(folder)) {
            count++;
        }
        metrics_put(page, METRIC_OPEN_FDS, count);
        metrics_put(page, METRIC_MAX_FDS, most.rlim_cur);
    }
}

GString *scrape_text(void)
{
    struct metrics_page *page = metrics_page_new();
    metrics_page_add_gathered(page);
    put_usage(page);
    put_descriptors(page);
    for (const GSList *at = attachments; at; at = at->next) {
        const struct attachment *attachment = at->data;
        attachment->source(attachment->context, page);
    }
    GString *text = g_string_new(NULL);
    metrics_page_end(page, text);
    return text;
}

static bool is_key(const char *text, const char *key)
{
    return key && digest_equal(digest_of(text, strlen(text)), digest_of(key, strlen(key)));
}

bool scrape_is_allowed(const struct settings *settings, const char *authorization)
{
    static const char scheme[] = "Bearer ";
    if (!authorization || g_ascii_strncasecmp(authorization, scheme, strlen(scheme)) != 0) {
        return false;
    }
    const char *text = authorization + strlen(scheme);
    return is_key(text, settings->metrics_key) || is_key(text, settings->api_key);
}
