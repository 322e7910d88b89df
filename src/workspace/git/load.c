#include "workspace/git/load.h"

#include <fnmatch.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/resolve.h"

const char *gitload_path(const struct gitload *load, const char *folder, const char *value)
{
	const char *below_home = after_prefix(value, "~/");
	return path_join(load->pool, below_home ? load->home : folder,
			 below_home ? below_home : value);
}

static bool git_dir_matches(const struct gitload *load, const char *folder, const char *pattern,
			    int flags)
{
	struct pool *pool = load->pool;
	const char *tail = ends_with(pattern, "/") ? "*" : "";
	if (after_prefix(pattern, "./") || after_prefix(pattern, "~/"))
		pattern = gitload_path(load, folder, pattern + (pattern[0] == '.' ? 2 : 0));
	else if (pattern[0] != '/')
		pattern = pool_printf(pool, "*/%s", pattern);
	pattern = pool_printf(pool, "%s%s", pattern, tail);
	return load->git_dir && fnmatch(pattern, load->git_dir, flags) == 0;
}

/* Of git's conditions, only those on the repository's place are known here. */
static bool include_applies(const struct gitload *load, const char *folder, const char *condition)
{
	if (!condition)
		return true;
	const char *exact = after_prefix(condition, "gitdir:");
	const char *any_case = after_prefix(condition, "gitdir/i:");
	return (exact && git_dir_matches(load, folder, exact, 0)) ||
	       (any_case && git_dir_matches(load, folder, any_case, FNM_CASEFOLD));
}

static bool is_include(const struct gitconfig_entry *entry)
{
	return entry->name && entry->value && same(entry->name, "path") &&
	       same(entry->section, entry->subsection ? "includeif" : "include");
}

static int parse_file(const struct gitload *load, const char *path, struct gitconfig *config,
		      struct error *err)
{
	struct resolved file;
	if (resolve_path(load->pool, path, &file) < 0 || !S_ISREG(file.st.st_mode) ||
	    (load->bounds && !path_holder(file.path, load->bounds)))
		return 0;

	AUTO_TEXT struct text text = { 0 };
	int status = read_exact(AT_FDCWD, file.path, GITCONFIG_BYTES_MAX, &text);
	if (pool_note(load->pool, status, path) < 0)
		return fail(err, status, "read %s", path);
	if (gitconfig_parse(load->pool, text_string(&text), text.size, config, err) < 0)
		return error_prefix(err, "%s", path);
	return 0;
}

int gitload_file(struct gitload *load, const char *path, struct error *err)
{
	if (load->files.count >= GITLOAD_FILES_MAX)
		return refuse(err, "%s: git config includes more than %d files", path,
			      GITLOAD_FILES_MAX);
	strings_add(load->pool, &load->files, path);

	struct gitconfig own = { 0 };
	int status =
		pool_check(load->pool, err) < 0 ? err->code : parse_file(load, path, &own, err);
	const char *folder = path_parent(load->pool, path);
	for (size_t i = 0; status == 0 && i < own.count; i++) {
		const struct gitconfig_entry *entry = &own.entries[i];
		if (!is_include(entry)) {
			gitconfig_add(load->pool, &load->config, entry);
			continue;
		}
		const char *included = gitload_path(load, folder, entry->value);
		if (include_applies(load, folder, entry->subsection))
			status = gitload_file(load, included, err);
		else
			strings_add(load->pool, &load->files, included);
	}
	return status;
}
