/* SHA-256 by OpenSSL, which uses the processor's instructions for it. */
#pragma once

#include <openssl/evp.h>

#include "store/image_name.h"

struct digest {
	char text[sizeof(DIGEST_PREFIX) + DIGEST_DIGITS]; /* empty if OpenSSL failed */
};

struct hasher {
	EVP_MD_CTX *context;
	bool failed;
};

struct hasher digest_start(void);
void digest_add(struct hasher *hasher, const void *bytes, size_t size);

/* Frees it too. */
struct digest digest_end(struct hasher *hasher);

struct digest digest_of(const void *bytes, size_t size);

/* Refuses content whose digest is not the one that it was named by. */
int digest_check(const struct digest *found, const char *expected, struct error *err);

/* The same for all of a file, whose offset stays as it is. */
int digest_check_file(int fd, const char *expected, struct error *err);
