/* The names of images and the digests of their parts, as Docker spells them. */
#pragma once

#include "base/pool.h"

#define IMAGE_NAME_BYTES_MAX 255 /* of the registry and the repository together */
#define IMAGE_TAG_BYTES_MAX 128
#define IMAGE_DEFAULT_REGISTRY "docker.io"

#define DIGEST_PREFIX "sha256:"
#define DIGEST_DIGITS 64

struct image_name {
	const char *registry; /* HOST[:PORT], in lower case */
	const char *repository;
	const char *version; /* the digest if there is one, and else the tag */
	const char *full;    /* the one spelling of all that mean the same */
};

/* [REGISTRY/]REPOSITORY[:TAG][@DIGEST] */
int image_name_parse(struct pool *pool, const char *typed, struct image_name *name,
		     struct error *err);

bool digest_is_valid(const char *text);

/* `digest` is valid. */
static inline const char *digest_digits(const char *digest)
{
	return digest + strlen(DIGEST_PREFIX);
}
