/* The settings that --from takes from its source. */
#pragma once

#include "policy/options.h"
#include "store/layer.h"

/* Those that a sandbox's state depends on, and its guards on paths. They lie in `pool`. */
int from_read_settings(struct pool *pool, struct layer *source, struct setting_list *settings,
		       struct error *err);

/* The same for the value of --from. */
int from_find_settings(struct pool *pool, const char *from, struct setting_list *settings,
		       struct error *err);

/* The same text for lists that make the same state. */
const char *from_describe(struct pool *pool, const struct setting_list *settings);

/* Puts the source's settings into `all`. Refuses one there, or in `flags`, that conflicts. */
int from_merge(struct pool *pool, const struct setting_list *source,
	       const struct setting_list *flags, bool is_lasting, struct setting_list *all,
	       struct error *err);
