#include "definition/profile.h"

#include <stdlib.h>

#include "base/dir.h"
#include "base/path.h"
#include "definition/merge.h"
#include "definition/parse.h"
#include "plan/places.h"
#include "policy/envfile.h"
#include "policy/name.h"
#include "policy/suggest.h"

#define FOLDER_NAME "profiles"
#define SUFFIX ".yaml"

static const struct {
	const char *name, *text;
} BUILT_IN[] = {
#include "definition/profile_rows.h"
};

int profile_read(struct pool *pool, const char *name, struct source *source, struct error *err)
{
	if (name_check(name, &(struct error){ 0 }) < 0)
		return 0;
	if (source_read_users(pool, pool_printf(pool, FOLDER_NAME "/%s" SUFFIX, name), source,
			      err) < 0)
		return err->code;
	for (size_t i = 0; !source->name && i < COUNT_OF(BUILT_IN); i++) {
		if (!same(BUILT_IN[i].name, name))
			continue;
		*source = (struct source){ .name = name, .text = BUILT_IN[i].text };
		if (definition_parse(pool, name, source->text, strlen(source->text),
				     &source->settings, err) < 0)
			return err->code;
	}

	const struct setting *nested = merge_find(&source->settings, "profile");
	if (nested)
		return refuse(err, "%s: a profile can't name another", nested->origin);
	for (size_t i = 0; i < source->settings.count; i++)
		source->settings.items[i].origin = pool_printf(pool, "profile %s", name);
	return 0;
}

int profile_refuse_unknown(const char *name, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings names = { 0 };
	for (size_t i = 0; i < COUNT_OF(BUILT_IN); i++)
		strings_add(&pool, &names, BUILT_IN[i].name);

	struct resolved folder;
	AUTO_DIR struct dir dir;
	resolve_path(&pool, path_join(&pool, source_user_folder(&pool), FOLDER_NAME), &folder);
	dir_open(&dir, AT_FDCWD, folder.path);
	for (const char *file; (file = dir_next(&dir));)
		if (ends_with(file, SUFFIX))
			strings_add_new(&pool, &names,
					pool_copy(&pool, file, strlen(file) - strlen(SUFFIX)));

	AUTO_TEXT struct text all = { 0 };
	struct suggestion suggestion = { .typed = name };
	for (size_t i = 0; i < names.count; i++) {
		suggestion_offer(&suggestion, names.items[i]);
		text_printf(&all, "%s, ", names.items[i]);
	}
	refuse(err, "there is no profile '%.64s'", name);
	if (suggestion.best)
		return error_advise(err, "Did you mean '%s'?", suggestion.best);
	return error_advise(err, "There are %sand none. Your own go in %s/NAME" SUFFIX,
			    text_string(&all), folder.path);
}

static bool comes_from(const struct setting *setting, const char *origin)
{
	return setting->origin && same(setting->origin, origin);
}

static const char *setting_variable(struct pool *pool, const struct setting *setting)
{
	return pool_copy(pool, setting->value, strcspn(setting->value, "@="));
}

/* For a profile's `NAME: $VARIABLE`, which is a second name for a secret; else NULL. */
static const char *aliased_variable(const struct setting *setting, const char *origin)
{
	bool is_env = comes_from(setting, origin) && same(setting->option->name, "env");
	return is_env ? after_prefix(setting->value + strcspn(setting->value, "="), "=$") : NULL;
}

/* Whatever is wrong with the file is reported later, when the plan reads it. */
static void add_file_variables(struct pool *pool, const struct policy *flags, const char *typed,
			       struct strings *given)
{
	AUTO_TEXT struct text text = { 0 };
	struct resolved file;
	struct error ignored;
	if (places_resolve(pool, flags, typed, &file, &ignored) == 0 &&
	    read_exact(AT_FDCWD, file.path, ENVFILE_BYTES_MAX, &text) == 0)
		envfile_parse(pool, text_string(&text), text.size, given, &ignored);
}

static bool is_set(struct pool *pool, const char *variable, const struct strings *given)
{
	const char *value = getenv(variable), *prefix = pool_printf(pool, "%s=", variable);
	for (size_t i = 0; i < given->count; i++)
		value = after_prefix(given->items[i], prefix) ?: value;
	return value && value[0];
}

/* What the other settings say of variables. */
struct variables {
	struct strings given;   /* NAME=VALUE, the weakest first */
	struct strings claimed; /* those that are secrets already */
	const char *stream;     /* an --env-file that can be read only once; or NULL */
};

static struct variables find_variables(struct pool *pool, const struct policy *flags,
				       const char *origin, const struct setting_list *all)
{
	struct variables found = { 0 };
	for (size_t i = 0; i < all->count; i++) {
		const struct setting *setting = &all->items[i];
		if (same(setting->option->name, "secret") && !comes_from(setting, origin))
			strings_add(pool, &found.claimed, setting_variable(pool, setting));
		if (!same(setting->option->name, "env-file"))
			continue;
		if (places_is_stream(setting->value))
			found.stream = setting->value;
		else
			add_file_variables(pool, flags, setting->value, &found.given);
	}
	for (size_t i = 0; i < all->count; i++)
		if (same(all->items[i].option->name, "env") &&
		    !aliased_variable(&all->items[i], origin))
			strings_add(pool, &found.given, all->items[i].value);
	return found;
}

static bool is_given(struct pool *pool, const char *variable, const struct variables *variables)
{
	return is_set(pool, variable, &variables->given) ||
	       strings_have(&variables->claimed, variable);
}

int profile_settle_secrets(struct pool *pool, const struct policy *flags, const char *origin,
			   struct setting_list *all, struct error *err)
{
	struct variables variables = find_variables(pool, flags, origin, all);
	size_t kept = 0;
	for (size_t i = 0; i < all->count; i++) {
		const struct setting *setting = &all->items[i];
		if (same(setting->option->name, "secret") && comes_from(setting, origin)) {
			const char *variable = setting_variable(pool, setting);
			bool has_value = is_set(pool, variable, &variables.given);
			if (!has_value && variables.stream && variables.claimed.count == 0)
				return refuse(
					err,
					"%s: a key in --env-file %s would get in unseen. Say "
					"which is there, as in --secret %s, or give the file by its name",
					origin, variables.stream, setting->value);
			if (!has_value || strings_have(&variables.claimed, variable))
				continue;
		}
		const char *aliased = aliased_variable(setting, origin);
		if (aliased && (!is_given(pool, aliased, &variables) ||
				is_given(pool, setting_variable(pool, setting), &variables)))
			continue;
		all->items[kept++] = *setting;
	}
	all->count = kept;
	return pool_check(pool, err);
}

const char *profile_summary(struct pool *pool, const char *origin, const struct setting_list *all)
{
	AUTO_TEXT struct text line = { 0 };
	const struct option_spec *last = NULL;
	for (size_t i = 0; i < all->count; i++) {
		const struct setting *setting = &all->items[i];
		const struct option_spec *option = setting->option;
		if (!comes_from(setting, origin) || option->effect == EFFECT_TIGHTENS ||
		    (same(option->name, "env") && strchr(setting->value, '=')) ||
		    same(option->name, "file"))
			continue;
		if (option != last)
			text_printf(&line, "%s--%s", last ? "; " : "", option->name);
		if (option->argument && option->value != VALUE_SCRIPT)
			text_printf(&line, "%s%s", option == last ? ", " : " ", setting->value);
		last = option;
	}
	return pool_printf(pool, "%s grants %s", origin, last ? text_string(&line) : "nothing");
}
