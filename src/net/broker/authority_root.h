/* Makes an authority's P-256 key and its self-signed certificate. */
#pragma once

#include <stdint.h>

#include "base/text.h"

#define ROOT_SECRET_BYTES 32
#define ROOT_POINT_BYTES 65 /* uncompressed */
#define CERTIFICATE_BACKDATED_S (24L * 3600)
#define CERTIFICATE_VALID_S (365 * 24L * 3600)

struct root_key {
	uint8_t secret[ROOT_SECRET_BYTES]; /* big-endian */
	uint8_t point[ROOT_POINT_BYTES];
};

/* The certificate is in DER. */
bool authority_root_make(struct root_key *key, struct text *certificate);
