#include "lib/net/destination.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ADDRESS_BITS 128
#define IPV4_BITS 32
#define LABEL_LONGEST 63
#define DIGITS "0123456789"

static const uint8_t ipv4_prefix[12] = {[10] = 0xff, [11] = 0xff};

bool address_is_ipv4(const struct address *address)
{
    return memcmp(address->bytes, ipv4_prefix, sizeof ipv4_prefix) == 0;
}

const uint8_t *address_native(const struct address *address, size_t *size)
{
    *size = address_is_ipv4(address) ? sizeof(struct in_addr) : sizeof *address;
    return address->bytes + sizeof *address - *size;
}

struct address address_from_native(const void *bytes, size_t size)
{
    struct address address = {{[10] = 0xff, [11] = 0xff}};
    memcpy(address.bytes + sizeof address - size, bytes, size);
    return address;
}

static bool read_number(const char *text, unsigned most, unsigned *number)
{
    size_t length = strlen(text);
    *number = (unsigned)strtoul(text, NULL, 10);
    return length > 0 && length <= 5 && strspn(text, DIGITS) == length && *number <= most;
}

/* Cuts the port and the brackets off `text`, and returns what is left; NULL if they are amiss. */
static char *take_port(char *text, uint16_t *port)
{
    char *colon = strchr(text, ':') == strrchr(text, ':') ? strchr(text, ':') : NULL;
    if (*text == '[') {
        char *end = strchr(++text, ']');
        if (!end || (end[1] != ':' && end[1] != '\0')) {
            return NULL;
        }
        colon = end[1] ? end + 1 : NULL;
        *end = '\0';
    }
    unsigned number = 0;
    if (colon) {
        *colon = '\0';
        if (!read_number(colon + 1, UINT16_MAX, &number) || number == 0) {
            return NULL;
        }
    }
    *port = (uint16_t)number;
    return text;
}

static bool read_range(const char *text, const char *bits, struct destination *destination)
{
    uint8_t *bytes = destination->address.bytes;
    unsigned width = ADDRESS_BITS;
    if (inet_pton(AF_INET, text, bytes + sizeof ipv4_prefix) == 1) {
        memcpy(bytes, ipv4_prefix, sizeof ipv4_prefix);
        width = IPV4_BITS;
    } else if (inet_pton(AF_INET6, text, bytes) != 1) {
        return false;
    }
    unsigned length = width;
    if (bits && !read_number(bits, width, &length)) {
        return false;
    }
    destination->prefix_bits = ADDRESS_BITS - width + length;
    for (unsigned bit = destination->prefix_bits; bit < ADDRESS_BITS; bit++) {
        bytes[bit / 8] &= (uint8_t) ~(0x80U >> bit % 8);
    }
    return true;
}

static bool read_name(const char *text, struct destination *destination)
{
    destination->is_wildcard = strncmp(text, "*.", 2) == 0;
    text += destination->is_wildcard ? 2 : 0;
    size_t length = strlen(text);
    length -= length > 0 && text[length - 1] == '.';
    if (length > HOST_NAME_LONGEST) {
        return false;
    }
    for (size_t i = 0; i < length; i++) {
        destination->name[i] = (char)tolower((unsigned char)text[i]);
    }
    for (const char *label = destination->name;; label += length + 1) {
        length = strspn(label, "abcdefghijklmnopqrstuvwxyz-_" DIGITS);
        if (length == 0 || length > LABEL_LONGEST) {
            return false;
        }
        /* Resolvers take "10.1" and "0x7f000001" for addresses. */
        if (label[length] != '.') {
            return label[length] == '\0' && strspn(label, DIGITS) < length &&
                   strncmp(label, "0x", 2) != 0;
        }
    }
}

bool destination_parse(const char *text, struct destination *destination, struct error *err)
{
    *destination = (struct destination){0};
    char copy[HOST_NAME_LONGEST + 16];
    bool fits = (size_t)snprintf(copy, sizeof copy, "%s", text) < sizeof copy;
    char *bits = fits ? take_port(copy, &destination->port) : NULL;
    const char *host = strsep(&bits, "/");
    if (host && (read_range(host, bits, destination) || (!bits && read_name(host, destination)))) {
        return true;
    }
    return error_set(err, ERROR_INVALID,
                     "\"%.80s\" is not a host or a range, such as example.com, *.example.com:443 "
                     "or 192.0.2.0/24%s",
                     text, strstr(text, "://") ? "; leave out the scheme and the path" : "");
}

static bool name_covers(const struct destination *outer, const struct destination *inner)
{
    if (strcmp(outer->name, inner->name) == 0) {
        return outer->is_wildcard == inner->is_wildcard;
    }
    size_t length = strlen(inner->name);
    size_t suffix = strlen(outer->name);
    return outer->is_wildcard && length > suffix && inner->name[length - suffix - 1] == '.' &&
           strcmp(inner->name + length - suffix, outer->name) == 0;
}

static bool range_covers(const struct destination *outer, const struct destination *inner)
{
    for (unsigned bit = 0; bit < outer->prefix_bits; bit++) {
        if ((outer->address.bytes[bit / 8] ^ inner->address.bytes[bit / 8]) & 0x80U >> bit % 8) {
            return false;
        }
    }
    /* Or "::/0" would hold all of IPv4 too. */
    return outer->prefix_bits <= inner->prefix_bits &&
           address_is_ipv4(&outer->address) == address_is_ipv4(&inner->address);
}

bool destination_covers(const struct destination *outer, const struct destination *inner)
{
    if ((outer->port != 0 && outer->port != inner->port) || !*outer->name != !*inner->name) {
        return false;
    }
    return *outer->name ? name_covers(outer, inner) : range_covers(outer, inner);
}
