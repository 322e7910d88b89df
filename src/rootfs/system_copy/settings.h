/*
 * Reads the host's settings for the system copy, and leaves out what may be a secret. No I/O. Each
 * input is a string of at most SYSTEM_TEXT_BYTES_MAX, and each function takes linear time.
 */
#pragma once

#include "base/pool.h"

#define SYSTEM_TEXT_BYTES_MAX (256 * MIB)

/* From dpkg's status file: each conffile's clean path, and the MD5 that it was shipped with. */
void system_text_conffiles(struct pool *pool, const char *status, struct strings *paths,
			   struct strings *digests);

/* Drops the comments that seem to hold a credential. Gives NULL if a setting seems to. */
const char *system_text_vet(struct pool *pool, const char *settings);

/* Whether this has a run of letters and digits that is no word. */
bool system_text_has_token(const char *text);

/*
 * Of apt's sources, in lines or in paragraphs, keeps those on the web with no credential in their
 * address. Adds to `lists` how the names of their package lists begin.
 */
const char *system_text_sources(struct pool *pool, const char *sources, bool has_paragraphs,
				struct strings *lists);

/* The files for the system's own accounts, with no person's, and no password. */
struct system_accounts {
	const char *passwd, *shadow, *group, *gshadow;
	uint32_t shadow_gid;
};

struct system_accounts system_text_accounts(struct pool *pool, const char *passwd,
					    const char *group);

/* By Debian's policy, which gives people the rest. */
static inline bool is_system_id(uint64_t id)
{
	return id < 1000 || (id >= 64000 && id < 65000) || id == 65534;
}
