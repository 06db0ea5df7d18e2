#include "lib/blob/s3_listing.h"

#include "lib/base/cleanup.h"
#include "lib/base/units.h"
#include "lib/blob/s3_call.h"

/* So many of the longest keys still fit in the largest answer that is read. */
#define PAGE_ROWS "500"

/* An object, or a multipart upload. */
struct row {
    char *key, *time, *upload_id;
};

struct page {
    GArray *rows;
    bool says_if_last, is_last;
};

static void row_clear(void *pointer)
{
    struct row *row = pointer;
    g_free(row->key);
    g_free(row->time);
    g_free(row->upload_id);
}

static void page_clear(struct page *page)
{
    g_clear_pointer(&page->rows, g_array_unref);
}

static bool is_row(const char *element)
{
    return g_str_equal(element, "Contents") || g_str_equal(element, "Upload");
}

static char **cell_of(struct row *row, const char *element)
{
    if (g_str_equal(element, "LastModified") || g_str_equal(element, "Initiated")) {
        return &row->time;
    }
    if (g_str_equal(element, "UploadId")) {
        return &row->upload_id;
    }
    return g_str_equal(element, "Key") ? &row->key : NULL;
}

static void on_element(GMarkupParseContext *parser, const char *element, const char **names,
                       const char **values, void *context, GError **error)
{
    (void)parser, (void)names, (void)values, (void)error;
    struct page *page = context;
    if (is_row(element)) {
        g_array_set_size(page->rows, page->rows->len + 1);
    }
}

static void on_text(GMarkupParseContext *parser, const char *text, gsize length, void *context,
                    GError **error)
{
    (void)error;
    struct page *page = context;
    const GSList *path = g_markup_parse_context_get_element_stack(parser);
    if (g_str_equal(path->data, "IsTruncated")) {
        page->says_if_last = true;
        page->is_last = !g_str_has_prefix(text, "true");
    } else if (path->next && is_row(path->next->data)) {
        char **cell =
            cell_of(&g_array_index(page->rows, struct row, page->rows->len - 1), path->data);
        if (cell && !*cell) {
            *cell = g_strndup(text, length);
        }
    }
}

static bool page_fetch(struct page *page, struct blob_store *store, const struct sigv4_pair *query,
                       struct s3_reply *reply, struct error *err)
{
    static const GMarkupParser callbacks = {.start_element = on_element, .text = on_text};
    if (!s3_call(&(struct s3_call){(struct s3 *)store, "GET", .query = query}, reply, err)) {
        return false;
    }
    page->rows = g_array_new(false, true, sizeof(struct row));
    g_array_set_clear_func(page->rows, row_clear);
    size_t size;
    const char *xml = g_bytes_get_data(reply->document, &size);
    g_autoptr(GMarkupParseContext) parser = g_markup_parse_context_new(&callbacks, 0, page, NULL);
    return (g_markup_parse_context_parse(parser, xml, (gssize)size, NULL) &&
            g_markup_parse_context_end_parse(parser, NULL) && page->says_if_last) ||
           error_set(err, ERROR_SYSTEM, "S3's answer is not a listing");
}

static bool row_read(const struct row *row, struct blob_entry *entry, struct error *err)
{
    g_autoptr(GDateTime) time = row->time ? g_date_time_new_from_iso8601(row->time, NULL) : NULL;
    if (!row->key || !time) {
        return error_set(err, ERROR_SYSTEM, "S3 listed something without a key or a time");
    }
    *entry = (struct blob_entry){row->key, g_date_time_to_unix(time) * SECOND_MS +
                                               g_date_time_get_microsecond(time) / 1000};
    return true;
}

/* Sets *marker to where the next page starts, or to NULL after the last. */
static bool turn_page(const struct page *page, const struct s3_reply *reply, const char *element,
                      char **marker, struct error *err)
{
    g_free(*marker);
    *marker = page->is_last ? NULL : s3_reply_text(reply, element);
    return page->is_last || (*marker && **marker) ||
           error_set(err, ERROR_SYSTEM, "S3 cut a listing short, and gave no %s", element);
}

bool s3_list(struct blob_store *store, const char *folder, blob_visit *visit, void *context,
             struct error *err)
{
    g_autofree char *prefix = g_strconcat(folder, "/", NULL);
    g_autofree char *token = NULL;
    do {
        const struct sigv4_pair query[] = {{"list-type", "2"},
                                           {"max-keys", PAGE_ROWS},
                                           {"prefix", prefix},
                                           {token ? "continuation-token" : NULL, token},
                                           {0}};
        AUTO_REPLY struct s3_reply reply = {0};
        CLEANUP(page_clear) struct page page = {0};
        if (!page_fetch(&page, store, query, &reply, err) ||
            !turn_page(&page, &reply, "NextContinuationToken", &token, err)) {
            return false;
        }
        for (guint i = 0; i < page.rows->len; i++) {
            struct blob_entry entry;
            if (!row_read(&g_array_index(page.rows, struct row, i), &entry, err) ||
                !visit(context, &entry, err)) {
                return false;
            }
        }
    } while (token);
    return true;
}

static bool abort_upload(struct blob_store *store, const struct row *row, struct error *err)
{
    const struct sigv4_pair query[] = {{"uploadId", row->upload_id}, {0}};
    AUTO_REPLY struct s3_reply reply = {0};
    return s3_call(&(struct s3_call){(struct s3 *)store, "DELETE", row->key, .query = query},
                   &reply, err) ||
           s3_reply_is(&reply, "NoSuchUpload") || error_wrap(err, "%s", row->key);
}

static bool weigh_upload(struct blob_store *store, const struct row *row,
                         const struct blob_drafts *drafts, struct error *err)
{
    struct blob_entry entry;
    if (!row_read(row, &entry, err)) {
        return false;
    }
    g_autofree char *prefix = g_strconcat(drafts->folder, "/", NULL);
    if (!row->upload_id || !g_str_has_prefix(entry.key, prefix) ||
        entry.modified_ms >= drafts->before_ms) {
        return true;
    }
    bool is_abandoned = entry.modified_ms < drafts->before_ms - BLOB_WRITER_LIFETIME_MS;
    return (is_abandoned || drafts->judge(drafts->context, entry.key, &is_abandoned, err)) &&
           (!is_abandoned || abort_upload(store, row, err));
}

bool s3_discard_drafts(struct blob_store *store, const struct blob_drafts *drafts,
                       struct error *err)
{
    g_autofree char *key = NULL;
    g_autofree char *upload_id = NULL;
    do {
        /* No prefix, since MinIO takes one for a whole key. */
        const struct sigv4_pair query[] = {{"uploads", ""},
                                           {"max-uploads", PAGE_ROWS},
                                           {key ? "key-marker" : NULL, key},
                                           {upload_id ? "upload-id-marker" : NULL, upload_id},
                                           {0}};
        AUTO_REPLY struct s3_reply reply = {0};
        CLEANUP(page_clear) struct page page = {0};
        if (!page_fetch(&page, store, query, &reply, err) ||
            !turn_page(&page, &reply, "NextKeyMarker", &key, err)) {
            return false;
        }
        g_free(upload_id);
        upload_id = s3_reply_text(&reply, "NextUploadIdMarker");
        for (guint i = 0; i < page.rows->len; i++) {
            if (!weigh_upload(store, &g_array_index(page.rows, struct row, i), drafts, err)) {
                return false;
            }
        }
    } while (key);
    return true;
}
