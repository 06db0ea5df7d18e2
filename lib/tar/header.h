/*
 * A member's headers in the pax format. libarchive 3.6 cannot write them for us: it cuts the name
 * of a sparse file short, and escapes those of attributes in a way that GNU tar does not undo.
 */
#pragma once

#include <archive_entry.h>
#include <glib.h>

#define TAR_BLOCK_BYTES 512

/*
 * Appends whole blocks, and returns how many of the file's bytes are to follow: all but its holes.
 * An attribute's name is taken as libarchive reads it, which leaves GNU tar's escapes in.
 */
int64_t tar_header_write(struct archive_entry *member, GString *out);
