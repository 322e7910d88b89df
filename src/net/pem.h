/* Certificates in PEM files. Keys and comments that lie beside them are passed over. */
#pragma once

#include "base/pool.h"

#define PEM_FILE_BYTES_MAX (8 * MIB)
#define PEM_CERTIFICATES_MAX 4096

/* Adds the base64 of each certificate that the list lacks. Returns how many the text has. */
size_t pem_read(struct pool *pool, const char *text, struct strings *certificates);

/* Writes those from `first` on. */
void pem_write(const struct strings *certificates, size_t first, struct text *out);

/* The same certificates as a Java key store, in the JKS format, with Java's usual password. */
void pem_write_keystore(const struct strings *certificates, struct text *out);
