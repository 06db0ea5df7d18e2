#include "worker/live/transcript.h"

#include "lib/base/units.h"
#include "tests/unit/expect.h"

#define SEED 7
#define ROUNDS 4000
#define TRANSCRIPTS 3
#define NOISE_BYTES ((size_t)64 * 1024 * 1024)

/* A transcript of the noise, the kind of each of its bytes, and a reader. */
struct model {
    struct transcript transcript;
    GByteArray *kinds;
    struct place place;
};

static size_t below(size_t limit)
{
    return (size_t)g_random_int_range(0, (gint32)limit);
}

static void write_some(struct model *model, const char *noise)
{
    enum piece_kind kind = below(3) ? PIECE_BYTES : PIECE_ERRORS;
    size_t size = 1 + below(below(8) ? 50 : 65536);
    unsigned offset = model->kinds->len;
    transcript_add(&model->transcript, kind, noise + offset, size);
    memset(g_byte_array_set_size(model->kinds, offset + (unsigned)size)->data + offset, (int)kind,
           size);
    spool_trim(model->transcript.spool);
    assert_true(model->transcript.start < model->transcript.end);
}

static void read_some(struct model *model, const char *noise)
{
    for (size_t left = below(6); left > 0 && model->place.offset < model->transcript.end; left--) {
        int64_t offset = model->place.offset;
        struct excerpt excerpt = transcript_read(&model->transcript, &model->place);
        assert_true(excerpt.size > 0);
        assert_int_equal(model->place.offset, offset + (int64_t)excerpt.size);
        if (excerpt.data) {
            assert_memory_equal(excerpt.data, noise + offset, excerpt.size);
            int other = excerpt.kind == PIECE_BYTES ? PIECE_ERRORS : PIECE_BYTES;
            assert_null(memchr(model->kinds->data + offset, other, excerpt.size));
        } else {
            assert_int_equal(model->place.offset, model->transcript.start);
        }
    }
}

TEST(a_reader_gets_each_byte_or_hears_that_it_was_dropped)
{
    g_random_set_seed(SEED);
    g_autofree char *noise = noise_new(NOISE_BYTES);
    for (size_t most = 16 * KIB; most <= 4 * MIB; most *= 16) {
        struct spools spools = {0};
        struct spool *spool = spool_new(&spools, most);
        struct model models[TRANSCRIPTS];
        for (size_t i = 0; i < TRANSCRIPTS; i++) {
            models[i] = (struct model){{.spool = spool}, .kinds = g_byte_array_new()};
        }
        for (int round = 0; round < ROUNDS; round++) {
            (below(2) ? write_some : read_some)(&models[below(TRANSCRIPTS)], noise);
            assert_true(spools.bytes <= most);
        }
        for (size_t i = 0; i < TRANSCRIPTS; i++) {
            transcript_clear(&models[i].transcript);
            g_byte_array_unref(models[i].kinds);
        }
        assert_int_equal(spools.bytes, 0);
        spool_free(spool);
    }
}

TEST(a_flood_in_one_sandbox_costs_a_quiet_one_nothing)
{
    static const char block[64 * 1024];
    struct spools spools = {0};
    struct transcript quiet = {.spool = spool_new(&spools, GIB)};
    struct transcript loud = {.spool = spool_new(&spools, GIB)};
    transcript_add(&quiet, PIECE_BYTES, block, sizeof block);
    while (loud.end < 260 * MIB) {
        transcript_add(&loud, PIECE_BYTES, block, sizeof block);
        spool_trim(loud.spool);
    }
    assert_in_range(spools.bytes, 255 * MIB, 256 * MIB);
    assert_true(loud.start > 0);
    assert_int_equal(quiet.start, 0);
    transcript_clear(&quiet);
    transcript_clear(&loud);
    spool_free(quiet.spool);
    spool_free(loud.spool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reader_gets_each_byte_or_hears_that_it_was_dropped),
        cmocka_unit_test(a_flood_in_one_sandbox_costs_a_quiet_one_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
