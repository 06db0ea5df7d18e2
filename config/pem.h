/* Certificates and keys. They are read at start, while a worker or `serve` is still root. */
#pragma once

#include "lib/base/error.h"

/* The paths are borrowed and the texts are owned. Any may be NULL. */
struct pem_files {
    const char *ca_file, *cert_file, *key_file;
    char *ca, *cert, *key;
};

/*
 * Reads the files that are named, and checks that the key is the certificate's. An error names the
 * setting, as one of `section`. Clear the files whether or not this succeeds.
 */
bool pem_files_read(struct pem_files *files, const char *section, struct error *err);
void pem_files_clear(struct pem_files *files);

bool pem_files_are_named(const struct pem_files *files);

/* The text of a file that holds one certificate or more, to be freed. */
char *pem_read_certificates(const char *path, struct error *err);
