/* The definition files that a person has read and trusted: for each place, what it may grant. */
#pragma once

#include "policy/definition/terms.h"

#define TRUST_FORMAT_VERSION 2

enum trust_state {
	TRUST_NEVER_GIVEN,
	TRUST_OUTDATED, /* something tighter was trusted there */
	TRUST_GIVEN,
};

struct trust_question {
	const struct source *source; /* it may be a file that isn't there */
	struct setting_list grants;  /* those of its settings that loosen `below` */
	const struct setting_list *below;
	const struct setting_list *all; /* of every source */
};

/* Unless trust is given, `difference` says what stands in the way, and `doubt`, unless it is NULL
 * afterwards, why that of another worktree doesn't hold. */
enum trust_state trust_look_up(struct pool *pool, const struct trust_question *question,
			       struct terms_difference *difference, const char **doubt);

/* Whether just these bytes are trusted at that place. */
bool trust_has_content(struct pool *pool, const struct source *source);

int trust_record(struct pool *pool, const struct source *source, struct error *err);

/*
 * Forgets the file in the repository's other working trees too. Returns whether there was anything
 * to forget, or a negative errno.
 */
int trust_forget(struct pool *pool, const char *path, struct error *err);
