#include "worker/live/transcript.h"

#include <string.h>

#define SPOOLS_MAX_BYTES ((size_t)256 * 1024 * 1024)

/* Small writes are joined up to this, which is also the step by which they are dropped. */
#define JOINED_MAX_BYTES ((size_t)8 * 1024)

/* What a passage costs beside its bytes. */
#define PASSAGE_BYTES (sizeof(struct passage) + 48)

struct passage {
    struct transcript *transcript;
    GList in_transcript, in_spool;
    enum piece_kind kind;
    int64_t offset;
    uint8_t *data;
    size_t size;
};

struct spool {
    struct spools *spools;
    GList link;
    GQueue passages; /* the oldest first */
    size_t bytes, most_bytes;
};

struct spool *spool_new(struct spools *spools, size_t most_bytes)
{
    struct spool *spool = g_new(struct spool, 1);
    *spool = (struct spool){spools, {.data = spool}, .most_bytes = most_bytes};
    g_queue_push_tail_link(&spools->all, &spool->link);
    return spool;
}

void spool_free(struct spool *spool)
{
    g_queue_unlink(&spool->spools->all, &spool->link);
    g_free(spool);
}

static void charge(struct spool *spool, size_t bytes)
{
    spool->bytes += bytes;
    spool->spools->bytes += bytes;
}

static void drop_first_passage(struct transcript *transcript)
{
    struct spool *spool = transcript->spool;
    struct passage *passage = g_queue_pop_head_link(&transcript->passages)->data;
    g_queue_unlink(&spool->passages, &passage->in_spool);
    transcript->start += (int64_t)passage->size;
    spool->bytes -= PASSAGE_BYTES + passage->size;
    spool->spools->bytes -= PASSAGE_BYTES + passage->size;
    g_free(passage->data);
    g_free(passage);
}

static void drop_oldest(struct spool *spool)
{
    drop_first_passage(((struct passage *)g_queue_peek_head(&spool->passages))->transcript);
}

static struct spool *fullest_of(const struct spools *spools)
{
    struct spool *fullest = spools->all.head->data;
    for (const GList *link = spools->all.head; link; link = link->next) {
        struct spool *spool = link->data;
        fullest = spool->bytes > fullest->bytes ? spool : fullest;
    }
    return fullest;
}

void spool_trim(struct spool *spool)
{
    while (spool->bytes > spool->most_bytes) {
        drop_oldest(spool);
    }
    while (spool->spools->bytes > SPOOLS_MAX_BYTES) {
        /* Many at a time, since they may be tiny and the search is not. */
        struct spool *fullest = fullest_of(spool->spools);
        size_t goal = fullest->bytes - MIN(fullest->bytes, JOINED_MAX_BYTES);
        while (fullest->bytes > goal) {
            drop_oldest(fullest);
        }
    }
}

void transcript_clear(struct transcript *transcript)
{
    while (transcript->passages.head) {
        drop_first_passage(transcript);
    }
}

static struct passage *add_passage(struct transcript *transcript, enum piece_kind kind)
{
    struct passage *passage = g_new(struct passage, 1);
    *passage = (struct passage){
        transcript, {.data = passage}, {.data = passage}, kind, .offset = transcript->end};
    g_queue_push_tail_link(&transcript->passages, &passage->in_transcript);
    g_queue_push_tail_link(&transcript->spool->passages, &passage->in_spool);
    charge(transcript->spool, PASSAGE_BYTES);
    return passage;
}

void transcript_add(struct transcript *transcript, enum piece_kind kind, const void *data,
                    size_t size)
{
    /* A spool keeps its newest bytes even if it is smaller than one write. */
    size_t most = transcript->spool->most_bytes / 4;
    for (const uint8_t *next = data, *end = next + size; next < end;) {
        size_t step = MIN((size_t)(end - next), most);
        struct passage *passage = g_queue_peek_tail(&transcript->passages);
        if (!passage || passage->kind != kind ||
            passage->size + step > MIN(JOINED_MAX_BYTES, most)) {
            passage = add_passage(transcript, kind);
        }
        passage->data = g_realloc(passage->data, passage->size + step);
        memcpy(passage->data + passage->size, next, step);
        passage->size += step;
        transcript->end += (int64_t)step;
        charge(transcript->spool, step);
        next += step;
    }
}

static const struct passage *find_passage(const struct transcript *transcript,
                                          const struct place *place)
{
    bool is_hint_kept = place->passage && place->passage_offset >= transcript->start;
    const GList *link = is_hint_kept ? &place->passage->in_transcript : transcript->passages.head;
    while (link->next && ((const struct passage *)link->next->data)->offset <= place->offset) {
        link = link->next;
    }
    return link->data;
}

struct excerpt transcript_read(const struct transcript *transcript, struct place *place)
{
    int64_t offset = place->offset;
    if (offset < transcript->start) {
        place->offset = transcript->start;
        return (struct excerpt){.size = (size_t)(transcript->start - offset)};
    }
    const struct passage *passage = find_passage(transcript, place);
    size_t skip = (size_t)(offset - passage->offset);
    *place = (struct place){passage->offset + (int64_t)passage->size, passage, passage->offset};
    return (struct excerpt){passage->kind, passage->data + skip, passage->size - skip};
}
