/* The last words of a connection that may be using TLS, for a farewell to send. */
#pragma once

#include <glib.h>
#include <microhttpd.h>

/*
 * Takes `text`, and returns what must go on the socket to carry it. With TLS that also ends the
 * session, so libmicrohttpd can send nothing more.
 */
GString *seal_last_words(struct MHD_Connection *mhd, GString *text);
