#include "policy/definition/source.h"

#include <unistd.h>

#include "base/expand.h"
#include "base/fd.h"
#include "base/path.h"
#include "policy/definition/parse.h"
#include "policy/paths.h"

static bool has_entry(struct pool *pool, const char *folder, const char *name)
{
	struct stat st;
	return resolve_finds(pool, path_join(pool, folder, name), &st);
}

/* Spells a folder so that a glob which starts with it matches it alone. */
static const char *as_pattern(struct pool *pool, const char *folder)
{
	AUTO_TEXT struct text text = { 0 };
	for (; *folder; folder++) {
		if (strchr("*?[", *folder))
			text_printf(&text, "[%c]", *folder);
		else
			text_printf(&text, "%s%c", *folder == '\\' ? "\\" : "", *folder);
	}
	return pool_text(pool, &text);
}

/* Where a relative path begins in the value, past an image's "oci:" or the like; or NULL. */
static const char *find_relative_path(const struct setting *setting)
{
	const char *value = setting->value;
	enum value_kind kind = setting->option->value;
	if (kind == VALUE_IMAGE && paths_is_image(value))
		value = !strchr("/.~", value[0]) && strchr(value, ':') ? strchr(value, ':') + 1
								       : value;
	else if (kind != VALUE_PATH && kind != VALUE_GRANT && kind != VALUE_PATTERN)
		return NULL;
	bool is_fixed = value[0] == '/' || same(value, "~") || after_prefix(value, "~/") ||
			after_prefix(value, "~:/");
	return is_fixed ? NULL : value;
}

bool source_anchor(struct pool *pool, struct setting *setting, const char *folder)
{
	const char *rest = find_relative_path(setting);
	if (!rest)
		return false;
	rest = after_prefix(rest, "./") ?: rest;
	rest += strspn(rest, "/");
	bool is_glob = setting->option->value == VALUE_PATTERN && expand_has_pattern(rest);
	setting->value = path_join(pool, is_glob ? as_pattern(pool, folder) : folder,
				   same(rest, ".") ? "" : rest);
	return true;
}

/* The user's own files serve every project, so what they guard is looked for in the one at hand. */
static int anchor_paths(struct pool *pool, struct source *source, const char *folder, bool is_users,
			struct error *err)
{
	for (size_t i = 0; i < source->settings.count; i++) {
		struct setting *setting = &source->settings.items[i];
		const struct option_spec *option = setting->option;
		if (!find_relative_path(setting) || (is_users && option->effect == EFFECT_TIGHTENS))
			continue;
		if (option->value == VALUE_GRANT && strstr(path_join(pool, folder, "x"), ":/"))
			return refuse(err,
				      "%s: %s: a folder above this file has a name that ends in a "
				      "colon, which would be taken for PATH:DEST",
				      setting->origin, option->name);
		source_anchor(pool, setting, folder);
	}
	return pool_check(pool, err);
}

static const char *short_name(struct pool *pool, const char *path)
{
	const char *cwd = paths_cwd(pool), *below = path_below(path, paths_home(pool));
	if (cwd && same(path_parent(pool, path), cwd))
		return path_name(path);
	return below ? pool_printf(pool, "~/%s", below) : path;
}

static int read_source(struct pool *pool, const char *path, struct source *source,
		       struct error *err)
{
	AUTO_TEXT struct text text = { 0 };
	int status = read_exact(AT_FDCWD, source->place.path, DEFINITION_BYTES_MAX, &text);
	source->name = short_name(pool, path);
	if (status == -ELOOP)
		return refuse(err,
			      "%s is a link, and a sandboxed command could have planted it. "
			      "Replace it with a file, or name its target with --config",
			      source->name);
	if (status == -EINVAL || status == -ENXIO)
		return refuse(err, "%s is not a regular file", source->name);
	if (status == -EFBIG)
		return refuse(err, "%s is larger than %d KiB", source->name,
			      (int)(DEFINITION_BYTES_MAX / KIB));
	if (status < 0)
		return fail(err, status, "read %s", source->name);
	source->text = pool_text(pool, &text);
	if (source->format != SOURCE_SRT) {
		status = definition_parse(pool, source->name, text_string(&text), text.size,
					  &source->settings, err);
		if (status == 0 || source->format == SOURCE_OURS || !srt_resembles(source->text))
			return status;
	}
	source->format = SOURCE_SRT;
	source->settings = (struct setting_list){ 0 };
	return srt_parse(pool, source->name, text_string(&text), text.size, &source->settings,
			 &source->extras, err);
}

/* What lies in a folder that we can't enter isn't ours, as under `su` with another's $HOME. */
static bool is_absent(const char *path)
{
	struct stat st;
	return lstat(path, &st) < 0 &&
	       (errno == ENOENT || errno == ENOTDIR || errno == EACCES || errno == ELOOP);
}

const char *source_user_folder(struct pool *pool)
{
	const char *config = paths_xdg_folder(pool, paths_home(pool), "XDG_CONFIG_HOME", ".config");
	return path_clean(pool, path_join(pool, config, "hutch"));
}

int source_read_users(struct pool *pool, const char *name, struct source *source, struct error *err)
{
	const char *path = path_join(pool, source_user_folder(pool), name);
	if (is_absent(path))
		return 0;
	int status = resolve_path(pool, path, &source->place);
	if (status < 0)
		return fail(err, status, "follow %s", path);
	if (read_source(pool, path, source, err) < 0)
		return err->code;
	return anchor_paths(pool, source, path_parent(pool, path), true, err);
}

const char *source_find_projects(struct pool *pool, const char *workspace)
{
	const char *found = NULL, *home = paths_home(pool);
	for (const char *folder = workspace; !path_within(home, folder);
	     folder = path_parent(pool, folder)) {
		if (!found && has_entry(pool, folder, DEFINITION_FILE_NAME))
			found = folder;
		if (found == workspace || has_entry(pool, folder, ".git"))
			return path_join(pool, found ?: workspace, DEFINITION_FILE_NAME);
	}
	return path_join(pool, workspace, DEFINITION_FILE_NAME);
}

int source_read_projects(struct pool *pool, const char *path, struct source *source,
			 struct error *err)
{
	source->place.path = path;
	if (is_absent(path))
		return 0;
	if (read_source(pool, path, source, err) < 0)
		return err->code;
	if (source->format == SOURCE_SRT)
		return 0;
	for (size_t i = 0; i < source->settings.count; i++)
		source->settings.items[i].source = SETTING_FROM_PROJECT;
	return anchor_paths(pool, source, path_parent(pool, path), false, err);
}

int source_locate(struct pool *pool, const struct policy *flags, const char *typed,
		  const char **path, struct error *err)
{
	struct resolved place;
	if (paths_is_stream(typed))
		return refuse(err, "a definition must be a file, since trust is tied to its place");
	int status = paths_resolve(pool, flags, typed, &place, err);
	*path = place.path;
	return status;
}
