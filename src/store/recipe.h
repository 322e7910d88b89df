/* What a lasting sandbox is started from: its options, and the folder that they are relative to. */
#pragma once

#include "policy/policy.h"
#include "store/layer.h"

#define RECIPE_FILE "recipe"

struct recipe {
	const char *folder;
	const char *workspace; /* as it was found at the first start; or NULL */
	struct strings words;
};

/* Returns -ENOENT for a sandbox that `hutch run --cow` made. The strings lie in the layer's pool.
 */
int recipe_load(struct layer *layer, struct recipe *recipe, struct error *err);

int recipe_save(struct layer *layer, const struct recipe *recipe, struct error *err);

/* Takes the words in `removed` out, and then adds those in `added`. */
int recipe_change(struct pool *pool, struct recipe *recipe, const struct strings *added,
		  const struct strings *removed, struct error *err);

/* `policy` must be empty. */
int recipe_parse(const struct recipe *recipe, struct policy *policy, struct error *err);

/* The option that a word of the form "--name" or "--name=value" stands for; or NULL. */
const struct option_spec *recipe_option(const char *word);
