#include "lib/net/dns.h"

#include <ctype.h>
#include <string.h>

#include "lib/wire/buffer.h"

#define HEADER_SIZE 12
#define LABEL_LONGEST 63
#define CLASS_INTERNET 1
#define TYPE_AND_CLASS_SIZE 4

#define FLAG_ANSWER 0x8000
#define FLAGS_OPCODE 0x7800
#define FLAG_RECURSION_WANTED 0x0100
#define FLAG_RECURSION_OFFERED 0x0080
#define FLAGS_CODE 0x000f

/* An OPT record that takes answers of 1232 bytes, which no path has to fragment. */
static const uint8_t large_answers[] = {0, 0, 41, 1232 >> 8, 1232 & 0xff, 0, 0, 0, 0, 0, 0};

struct header {
    uint16_t id, flags, questions, answers, authorities, additions;
};

static struct header read_header(struct cursor *cursor)
{
    struct header header;
    header.id = cursor_u16(cursor);
    header.flags = cursor_u16(cursor);
    header.questions = cursor_u16(cursor);
    header.answers = cursor_u16(cursor);
    header.authorities = cursor_u16(cursor);
    header.additions = cursor_u16(cursor);
    return header;
}

static void skip(struct cursor *cursor, size_t size)
{
    cursor->overrun |= size > cursor->left;
    size = cursor->overrun ? cursor->left : size;
    cursor->next += size;
    cursor->left -= size;
}

static bool read_name(struct cursor *cursor, char *name)
{
    size_t length = 0;
    for (size_t label; (label = cursor_u8(cursor)) > 0;) {
        if (label > LABEL_LONGEST || length + (length > 0) + label > HOST_NAME_LONGEST) {
            return false;
        }
        if (length > 0) {
            name[length++] = '.';
        }
        while (label-- > 0) {
            int byte = cursor_u8(cursor);
            bool is_plain = byte < 0x80 && (isalnum(byte) || byte == '-' || byte == '_');
            name[length++] = (char)(is_plain ? tolower(byte) : '?');
        }
    }
    name[length] = '\0';
    return true;
}

bool dns_read_query(const uint8_t *bytes, size_t size, struct dns_query *query)
{
    struct cursor cursor = {bytes, size, false};
    struct header header = read_header(&cursor);
    if (header.flags & (FLAG_ANSWER | FLAGS_OPCODE) || header.questions != 1 ||
        !read_name(&cursor, query->name)) {
        return false;
    }
    query->id = header.id;
    query->takes_large_answers = header.additions > 0;
    query->type = cursor_u16(&cursor);
    if (cursor_u16(&cursor) != CLASS_INTERNET || cursor.overrun) {
        return false;
    }
    query->question_size = size - cursor.left - HEADER_SIZE;
    memcpy(query->question, bytes + HEADER_SIZE, query->question_size);
    return true;
}

static size_t write_question(const struct dns_query *query, uint16_t id, unsigned flags,
                             uint8_t *out)
{
    const uint8_t header[HEADER_SIZE] = {
        (uint8_t)(id >> 8),   (uint8_t)id, [2] = (uint8_t)(flags >> 8),
        [3] = (uint8_t)flags, [5] = 1,     [11] = query->takes_large_answers};
    size_t extra = query->takes_large_answers ? sizeof large_answers : 0;
    memcpy(out, header, sizeof header);
    memcpy(out + HEADER_SIZE, query->question, query->question_size);
    memcpy(out + HEADER_SIZE + query->question_size, large_answers, extra);
    return HEADER_SIZE + query->question_size + extra;
}

/* No label is long enough for its length to be taken for a letter. */
static void lower_name(uint8_t *question, size_t size)
{
    for (size_t i = 0; i < size - TYPE_AND_CLASS_SIZE; i++) {
        question[i] |= question[i] >= 'A' && question[i] <= 'Z' ? 'a' - 'A' : 0;
    }
}

size_t dns_write_query(const struct dns_query *query, uint16_t id, uint8_t out[DNS_QUERY_MAX])
{
    size_t size = write_question(query, id, FLAG_RECURSION_WANTED, out);
    lower_name(out + HEADER_SIZE, query->question_size);
    return size;
}

size_t dns_write_failure(const struct dns_query *query, enum dns_code code,
                         uint8_t out[DNS_QUERY_MAX])
{
    unsigned flags = FLAG_ANSWER | FLAG_RECURSION_WANTED | FLAG_RECURSION_OFFERED | code;
    return write_question(query, query->id, flags, out);
}

int dns_adopt_answer(const struct dns_query *query, uint16_t id, uint8_t *bytes, size_t size)
{
    struct cursor cursor = {bytes, size, false};
    struct header header = read_header(&cursor);
    if (size < HEADER_SIZE + query->question_size || header.id != id ||
        !(header.flags & FLAG_ANSWER) || header.questions != 1) {
        return -1;
    }
    uint8_t asked[DNS_QUERY_MAX];
    dns_write_query(query, query->id, asked);
    lower_name(bytes + HEADER_SIZE, query->question_size);
    if (memcmp(bytes + HEADER_SIZE, asked + HEADER_SIZE, query->question_size) != 0) {
        return -1;
    }
    memcpy(bytes, asked, sizeof id);
    memcpy(bytes + HEADER_SIZE, query->question, query->question_size);
    return header.flags & FLAGS_CODE;
}

/* A pointer ends a name, and is never followed. */
static void skip_name(struct cursor *cursor)
{
    size_t label;
    while ((label = cursor_u8(cursor)) > 0 && label <= LABEL_LONGEST) {
        skip(cursor, label);
    }
    skip(cursor, label > 0);
}

void dns_each_address(const uint8_t *bytes, size_t size,
                      void (*found)(void *context, const struct address *address), void *context)
{
    struct cursor cursor = {bytes, size, false};
    struct header header = read_header(&cursor);
    skip_name(&cursor);
    skip(&cursor, TYPE_AND_CLASS_SIZE);
    for (unsigned i = 0; i < header.answers && !cursor.overrun; i++) {
        skip_name(&cursor);
        uint16_t type = cursor_u16(&cursor);
        skip(&cursor, sizeof(uint16_t) + sizeof(uint32_t)); /* its class and its lifetime */
        size_t length = cursor_u16(&cursor);
        const uint8_t *data = cursor.next;
        skip(&cursor, length);
        if (!cursor.overrun &&
            ((type == DNS_A && length == 4) || (type == DNS_AAAA && length == 16))) {
            struct address address = address_from_native(data, length);
            found(context, &address);
        }
    }
}
