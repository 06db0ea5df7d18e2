#pragma once

/*
 * The Content-Type for a user's file, by its name. Only kinds that a browser shows without running
 * anything are known, so HTML and SVG are application/octet-stream, as all others are.
 */
const char *media_type_of(const char *path);
