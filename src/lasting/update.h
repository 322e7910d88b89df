/* Changes the options of a sandbox. Each word is "--name" or "--name=value", and `parts` is indexed
 * by enum update_part. */
#pragma once

#include "store/recipe.h"

int lasting_update(struct layer *layer, const struct strings *parts, struct error *err);

/* Asks the server, or the run, that `fd` is connected to. */
int update_request(const struct layer *layer, int fd, const struct strings *parts,
		   struct error *err);

/* Changes the words, and reads them into `policy`, which must be empty. */
int update_recipe(struct pool *pool, const char *name, struct recipe *recipe,
		  const struct strings *parts, struct policy *policy, struct error *err);

/* The value of a --read or a --write; or NULL. */
const char *update_shared_path(const char *word);
