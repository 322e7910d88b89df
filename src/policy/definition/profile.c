#include "policy/definition/profile.h"

#include "base/dir.h"
#include "base/path.h"
#include "base/suggest.h"
#include "policy/definition/merge.h"
#include "policy/definition/parse.h"
#include "policy/name.h"
#include "policy/paths.h"

#define FOLDER_NAME "profiles"
#define SUFFIX ".yaml"

static const struct {
	const char *name, *text;
} BUILT_IN[] = {
#include "policy/profile_rows.h"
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
	for (size_t i = 0; i < source->settings.count; i++) {
		source->settings.items[i].source = SETTING_FROM_PROFILE;
		source->settings.items[i].origin = pool_printf(pool, "profile %s", name);
	}
	return 0;
}

const char *profile_for_program(struct pool *pool, const char *program)
{
	struct source source = { 0 };
	const char *slash = strrchr(program, '/'), *name = slash ? slash + 1 : program;
	return profile_read(pool, name, &source, &(struct error){ 0 }) == 0 && source.name ? name
											   : NULL;
}

bool profile_is_lacking(struct pool *pool, const char *name, const struct strings *words)
{
	struct source source = { 0 };
	profile_read(pool, name, &source, &(struct error){ 0 });
	const struct setting *keep = merge_find(&source.settings, "keep");
	return keep && !strings_have(words, pool_printf(pool, "--keep=%s", keep->value));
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
	refuse_as(err, ERROR_NOT_FOUND, "there is no profile '%.64s'", name);
	if (suggestion.best)
		return error_advise(err, "Did you mean '%s'?", suggestion.best);
	return error_advise(err, "There are %sand none. Your own go in %s/NAME" SUFFIX,
			    text_string(&all), folder.path);
}

const char *profile_summary(struct pool *pool, const char *origin, const struct setting_list *all)
{
	AUTO_TEXT struct text line = { 0 };
	const struct option_spec *last = NULL;
	for (size_t i = 0; i < all->count; i++) {
		const struct setting *setting = &all->items[i];
		const struct option_spec *option = setting->option;
		if (setting->source != SETTING_FROM_PROFILE || option->effect == EFFECT_TIGHTENS ||
		    (same(option->name, "env") && strchr(setting->value, '=')) ||
		    same(option->name, "file"))
			continue;
		if (option != last)
			text_printf(&line, "%s--%s", last ? "; " : "", option->name);
		if (same(option->name, "inherit"))
			text_put(&line, option == last ? "" : " of your settings");
		else if (option->argument && option->value != VALUE_SCRIPT)
			text_printf(&line, "%s%s", option == last ? ", " : " ", setting->value);
		last = option;
	}
	return pool_printf(pool, "%s grants %s", origin, last ? text_string(&line) : "nothing");
}
