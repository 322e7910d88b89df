#include "store/recipe.h"

#include <stdio.h>

#include "policy/options.h"

#define WORD_KEY "word "

int recipe_load(struct layer *layer, struct recipe *recipe, struct error *err)
{
	json_t *records = records_load(layer->fd, RECIPE_FILE, err);
	if (!records)
		return error_prefix(err, "the sandbox '%s'", layer->name);
	const char *folder = records_get(records, "folder"),
		   *workspace = records_get(records, "workspace");
	*recipe = (struct recipe){ folder ? pool_string(&layer->pool, folder) : NULL,
				   workspace ? pool_string(&layer->pool, workspace) : NULL };
	records_get_list(&layer->pool, records, WORD_KEY, &recipe->words);
	json_decref(records);
	if (recipe->folder)
		return pool_check(&layer->pool, err);
	fail_saying(
		err, -ENOENT,
		"'%s' holds only the changes of a run. To go on with it: hutch run --cow --name %s",
		layer->name, layer->name);
	return error_classify(err, ERROR_USAGE);
}

int recipe_save(struct layer *layer, const struct recipe *recipe, struct error *err)
{
	json_t *records = json_object();
	records_set(&layer->pool, records, "folder", recipe->folder);
	if (recipe->workspace)
		records_set(&layer->pool, records, "workspace", recipe->workspace);
	records_set_list(&layer->pool, records, WORD_KEY, &recipe->words);
	int status = pool_check(&layer->pool, err)
			     ?: records_save(layer->fd, RECIPE_FILE, records, true, err);
	json_decref(records);
	return status;
}

const struct option_spec *recipe_option(const char *word)
{
	char name[32];
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(word, "="), word);
	return option_find(after_prefix(name, "--"));
}

static bool names_same_variable(const char *word, const char *other)
{
	const char *a = after_prefix(word, "--env="), *b = after_prefix(other, "--env=");
	return a && b && strcspn(a, "=") == strcspn(b, "=") && strncmp(a, b, strcspn(a, "=")) == 0;
}

static bool is_replaced(const char *word, const struct strings *added)
{
	const struct option_spec *option = recipe_option(word);
	for (size_t i = 0; i < added->count; i++)
		if (same(word, added->items[i]) ||
		    (same(added->items[i], "--publish=none") && after_prefix(word, "--publish=")) ||
		    names_same_variable(word, added->items[i]) ||
		    (option && !option->is_list && option == recipe_option(added->items[i])))
			return true;
	return false;
}

/* A variable can be removed by its name alone. */
static bool is_meant(const char *word, const char *removed)
{
	const char *rest = after_prefix(word, removed);
	return rest && (!rest[0] || (rest[0] == '=' && after_prefix(word, "--env=")));
}

int recipe_change(struct pool *pool, struct recipe *recipe, const struct strings *added,
		  const struct strings *removed, struct error *err)
{
	struct strings words = { 0 }, found = { 0 };
	for (size_t i = 0; i < recipe->words.count; i++) {
		const char *word = recipe->words.items[i];
		bool stays = !is_replaced(word, added);
		for (size_t j = 0; j < removed->count; j++) {
			if (is_meant(word, removed->items[j])) {
				strings_add(pool, &found, removed->items[j]);
				stays = false;
			}
		}
		if (stays)
			strings_add(pool, &words, word);
	}
	for (size_t i = 0; i < removed->count; i++)
		if (!strings_have(&found, removed->items[i]))
			return refuse_as(err, ERROR_USAGE, "the sandbox has no option %.200s",
					 removed->items[i]);
	for (size_t i = 0; i < added->count; i++)
		strings_add_new(pool, &words, pool_string(pool, added->items[i]));
	recipe->words = words;
	return pool_check(pool, err);
}

int recipe_parse(const struct recipe *recipe, struct policy *policy, struct error *err)
{
	return options_parse(policy, recipe->words.items ?: (const char *const[]){ NULL },
			     &(struct front_switches){ 0 }, err);
}
