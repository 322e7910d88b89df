#include "policy/definition/from.h"

#include "base/path.h"
#include "policy/definition/merge.h"
#include "policy/definition/setting.h"
#include "policy/definition/source.h"
#include "policy/paths.h"
#include "store/recipe.h"

static const char *const OF_STATE[] = { "workspace", "no-workspace", "cow",  "cow-copy",  "image",
					"sudo",      "setup",        "keep", "isolation", NULL };

/* These come along too, but need not agree. */
static const char *const INHERITED[] = { "hide", "protect", "user", NULL };

static bool is_of_state(const struct setting *setting)
{
	return listed(OF_STATE, setting->option->name);
}

/* A sandbox that `hutch run --cow` made has no recipe. */
static int load_recipe(struct layer *source, struct recipe *recipe, struct error *err)
{
	if (source->is_lasting)
		return recipe_load(source, recipe, err);
	*recipe = (struct recipe){ source->roots[0], source->roots[0] };
	strings_add(&source->pool, &recipe->words, "--cow");
	return pool_check(&source->pool, err);
}

int from_read_settings(struct pool *pool, struct layer *source, struct setting_list *settings,
		       struct error *err)
{
	struct recipe recipe;
	if (load_recipe(source, &recipe, err) < 0)
		return err->code;
	const char *origin = "--from", *workspace = recipe.workspace;
	for (size_t i = 0; i < recipe.words.count; i++) {
		const char *word = recipe.words.items[i], *equals = strchr(word, '=');
		struct setting one = { recipe_option(word),
				       pool_string(pool, equals ? equals + 1 : ""), origin,
				       .source = SETTING_FROM_FILE };
		if (!one.option || !(is_of_state(&one) || listed(INHERITED, one.option->name)))
			continue;

		/* What looks like a glob also hides a file of that very name. */
		struct setting literal = one;
		literal.value = path_join(pool, recipe.folder, one.value);
		if (source_anchor(pool, &one, recipe.folder) &&
		    one.option->value == VALUE_PATTERN && !same(one.value, literal.value) &&
		    lstat(literal.value, &(struct stat){ 0 }) == 0)
			setting_list_add(pool, settings, literal);
		if (setting_has_name(&one, "workspace"))
			workspace = workspace ?: one.value;
		else
			setting_list_add(pool, settings, one);
	}
	if (!merge_find(settings, "no-workspace"))
		setting_list_add(pool, settings,
				 (struct setting){ option_find("workspace"),
						   pool_string(pool, workspace ?: recipe.folder),
						   origin, .source = SETTING_FROM_FILE });
	return pool_check(pool, err);
}

int from_find_settings(struct pool *pool, const char *from, struct setting_list *settings,
		       struct error *err)
{
	AUTO_LAYER struct layer source = LAYER_CLOSED;
	if (layer_open_state(&source, paths_store(pool), from, err) < 0 ||
	    from_read_settings(pool, &source, settings, err) < 0)
		return error_prefix(err, "--from %s", from);
	return 0;
}

const char *from_describe(struct pool *pool, const struct setting_list *settings)
{
	AUTO_TEXT struct text text = { 0 };
	for (const struct setting *one = settings->items; one < settings->items + settings->count;
	     one++)
		if (is_of_state(one))
			text_printf(&text, "%s--%s%s%s", text.size > 0 ? " " : "",
				    one->option->name, one->value[0] ? " " : "", one->value);
	return pool_text(pool, &text);
}

static bool is_same_value(struct pool *pool, const struct setting *a, const struct setting *b)
{
	struct setting anchored = *b;
	source_anchor(pool, &anchored, paths_cwd(pool) ?: "/");
	return a->option->value == VALUE_PATH
		       ? same(setting_real_path(pool, a->value), setting_real_path(pool, b->value))
		       : same(a->value, anchored.value);
}

static bool asks_for_none(const struct setting *setting)
{
	return setting->is_off ||
	       (setting->option->value != VALUE_PATH && same(setting->value, "none"));
}

static bool agrees(struct pool *pool, const struct setting_list *source, const struct setting *one)
{
	if (!merge_find(source, one->option->name))
		return asks_for_none(one) ||
		       (setting_has_name(one, "isolation") && same(one->value, "process"));
	for (size_t i = 0; !asks_for_none(one) && i < source->count; i++)
		if (source->items[i].option == one->option &&
		    is_same_value(pool, &source->items[i], one))
			return true;
	return false;
}

static int refuse_conflict(struct pool *pool, const struct setting_list *source,
			   const struct setting *one, struct error *err)
{
	refuse_as(err, ERROR_USAGE,
		  "--%s%s%.200s conflicts with --from, whose source has: %.400s. Leave it out",
		  one->option->name,
		  one->is_off     ? "=false"
		  : one->value[0] ? " "
				  : "",
		  one->value, from_describe(pool, source));
	return one->origin ? error_prefix(err, "%s", one->origin) : err->code;
}

int from_merge(struct pool *pool, const struct setting_list *source,
	       const struct setting_list *flags, bool is_lasting, struct setting_list *all,
	       struct error *err)
{
	/* A merge leaves no trace of these. */
	for (const struct setting *one = flags->items; one < flags->items + flags->count; one++)
		if (is_of_state(one) && asks_for_none(one) && !agrees(pool, source, one))
			return refuse_conflict(pool, source, one, err);

	/* A run can keep no folder. A profile's, which can't be left out, goes with the run. */
	struct setting_list merged = { 0 };
	for (size_t i = 0; i < source->count; i++)
		setting_list_add(pool, &merged, source->items[i]);
	for (const struct setting *one = all->items; one < all->items + all->count; one++) {
		if (is_of_state(one) && agrees(pool, source, one))
			continue;
		bool may_keep = is_lasting || one->source == SETTING_FROM_PROFILE;
		if (is_of_state(one) && !(may_keep && setting_has_name(one, "keep")))
			return refuse_conflict(pool, source, one, err);
		setting_list_add(pool, &merged, *one);
	}
	*all = merged;
	return pool_check(pool, err);
}
