/*
 * What a definition file grants and guards, in a form that doesn't depend on its layout, or on
 * which of a repository's working trees it lies in. Values may be secret, so only their digests are
 * kept.
 */
#pragma once

#include "base/records.h"
#include "policy/definition/source.h"

/* How a file differs from the terms that were trusted. */
struct terms_difference {
	struct setting_list new_grants;
	const char *lost_guard; /* the name of an option that has gone or changed; or NULL */
};

const char *terms_digest(struct pool *pool, const char *text);

void terms_add(struct pool *pool, const struct source *source, json_t *terms);

/* `grants` are those of the file's settings that loosen what is `below` it. `all` are of every
 * source. */
struct terms_difference terms_compare(struct pool *pool, const json_t *terms,
				      const struct source *source,
				      const struct setting_list *grants,
				      const struct setting_list *below,
				      const struct setting_list *all);

/*
 * Whether each path that the file grants means in the working tree `top` what it does in `other`. A
 * link could lead out of the one; and a path that reaches the other finds it without its guards.
 */
bool terms_carry_over(struct pool *pool, const struct source *source, const char *top,
		      const char *other);
