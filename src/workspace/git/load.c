#include "workspace/git/load.h"

#include <ctype.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/resolve.h"
#include "workspace/git/lines.h"
#include "workspace/git/repo.h"

#define URLS_MAX 64
#define INCLUDES_MAX 1024

const char *gitload_path(const struct gitload *load, const char *folder, const char *value)
{
	const char *below_home = after_prefix(value, "~/");
	return path_join(load->pool, below_home ? load->home : folder,
			 below_home ? below_home : value);
}

/* Git also tries the folder as $PWD spells it, so a pattern may lead through links. */
static const char *absolute_pattern(const struct gitload *load, const char *file,
				    const char *pattern)
{
	struct pool *pool = load->pool;
	struct resolved place;
	if (after_prefix(pattern, "./")) {
		resolve_path(pool, file, &place);
		pattern = pool_printf(pool, "%s%s", path_parent(pool, place.path), pattern + 1);
	} else if (after_prefix(pattern, "~/")) {
		pattern = pool_printf(pool, "%s%s", load->home, pattern + 1);
	}
	const char *rest =
		pattern[0] == '/' ? memrchr(pattern, '/', strcspn(pattern, "*?[\\")) : NULL;
	if (!rest ||
	    resolve_path(pool, pool_copy(pool, pattern, (size_t)(rest - pattern) + 1), &place) < 0)
		return pattern;
	return pool_printf(pool, "%s%s", same(place.path, "/") ? "" : place.path, rest);
}

static const char *absolute_condition(const struct gitload *load, const char *file,
				      const char *condition)
{
	const char *pattern =
		after_prefix(condition, "gitdir:") ?: after_prefix(condition, "gitdir/i:");
	return pattern ? pool_printf(load->pool, "%.*s%s", (int)(pattern - condition), condition,
				     absolute_pattern(load, file, pattern))
		       : condition;
}

static const char *in_lower_case(struct pool *pool, const char *text)
{
	char *copy = (char *)pool_string(pool, text);
	for (char *at = copy; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	return copy;
}

static bool matches(struct pool *pool, const char *start, const char *pattern, const char *name)
{
	return gitlines_matches(
		pool_printf(pool, "%s%s%s", start, pattern, ends_with(pattern, "/") ? "**" : ""),
		name);
}

static bool is_on_branch(const struct gitload *load, const char *pattern)
{
	AUTO_TEXT struct text head = { 0 };
	const char *path = path_join(load->pool, load->git_dir, "HEAD");
	pool_note(load->pool, read_exact(AT_FDCWD, path, PATH_MAX, &head), path);
	const char *branch = after_prefix(gitlines_ref(load->pool, text_string(&head)) ?: "",
					  "ref: refs/heads/");
	return branch && matches(load->pool, "", pattern, branch);
}

static void add_urls(struct gitload *load, const struct gitconfig *config)
{
	for (const struct gitconfig_entry *at = config->entries;
	     at < config->entries + config->count && load->urls.count < URLS_MAX; at++)
		if (at->value && same(at->section, "remote") && same(at->name, "url") &&
		    strlen(at->value) < PATH_MAX)
			strings_add(load->pool, &load->urls, at->value);
}

static bool has_url(struct gitload *load, const char *pattern)
{
	struct pool *pool = load->pool;
	if (!load->has_urls) {
		struct gitconfig own = { 0 };
		const char *common_dir =
			gitrepo_pointer(pool, path_join(pool, load->git_dir, "commondir"), "");
		gitrepo_read_config(pool, path_join(pool, common_dir ?: load->git_dir, "config"),
				    &own, &(struct error){ 0 });
		add_urls(load, &own);
		add_urls(load, &load->config);
		load->has_urls = true;
	}
	for (size_t i = 0; i < load->urls.count; i++)
		if (gitlines_matches(pattern, load->urls.items[i]))
			return true;
	return false;
}

static bool is_met(struct gitload *load, const char *condition)
{
	struct pool *pool = load->pool;
	const char *pattern;
	if (!load->git_dir || strlen(condition) >= PATH_MAX)
		return false;
	if ((pattern = after_prefix(condition, "gitdir:")))
		return matches(pool, pattern[0] == '/' ? "" : "**/", pattern, load->git_dir);
	if ((pattern = after_prefix(condition, "gitdir/i:")))
		return matches(pool, pattern[0] == '/' ? "" : "**/", in_lower_case(pool, pattern),
			       in_lower_case(pool, load->git_dir));
	if ((pattern = after_prefix(condition, "onbranch:")))
		return is_on_branch(load, pattern);
	return (pattern = after_prefix(condition, GITLOAD_HAS_URL)) && has_url(load, pattern);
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
	    (load->bounds.count > 0 && !path_holder(file.path, &load->bounds)) ||
	    (load->hidden &&
	     (path_holder(file.path, load->hidden) || resolved_link_in(&file, load->hidden))))
		return 0;

	AUTO_TEXT struct text text = { 0 };
	int status = read_exact(AT_FDCWD, file.path, GITCONFIG_BYTES_MAX, &text);
	if (pool_note(load->pool, status, path) < 0)
		return fail(err, status, "read %s", path);
	if (gitconfig_parse(load->pool, text_string(&text), text.size, config, err) < 0)
		return error_prefix(err, "%s", path);
	return 0;
}

/* Where a file's entries go: to a part, if those are kept, and to load->config if it applies. */
struct destination {
	size_t part;
	bool applies;
};

static int load_file(struct gitload *load, const char *path, struct destination to,
		     struct error *err);

static int include(struct gitload *load, const char *file, struct gitconfig_entry entry,
		   struct destination to, struct error *err)
{
	const char *path = gitload_path(load, path_parent(load->pool, file), entry.value);
	if (!entry.subsection)
		return load_file(load, path, to, err);
	if (load->files.count >= INCLUDES_MAX)
		return refuse(err, "%s: git config names more than %d files", file, INCLUDES_MAX);

	const char *condition = absolute_condition(load, file, entry.subsection);
	bool applies = is_met(load, condition);
	to.applies &= applies;
	if (load->parts && load->last_part < GITLOAD_FILES_MAX) {
		entry.start = ++load->last_part;
		load->parts[entry.start] = (struct gitload_part){ { 0 }, condition, applies };
		gitconfig_add(load->pool, &load->parts[to.part].config, &entry);
		to.part = entry.start;
	} else if (!to.applies) {
		strings_add(load->pool, &load->files, path);
		return 0;
	}
	int status = load_file(load, path, to, err);
	return to.applies ? status : 0;
}

static int load_file(struct gitload *load, const char *path, struct destination to,
		     struct error *err)
{
	if (load->files.count >= GITLOAD_FILES_MAX)
		return refuse(err, "%s: git config includes more than %d files", path,
			      GITLOAD_FILES_MAX);
	strings_add(load->pool, &load->files, path);

	struct gitconfig own = { 0 };
	int status =
		pool_check(load->pool, err) < 0 ? err->code : parse_file(load, path, &own, err);
	for (size_t i = 0; status == 0 && i < own.count; i++) {
		const struct gitconfig_entry *entry = &own.entries[i];
		if (is_include(entry)) {
			status = include(load, path, *entry, to, err);
			continue;
		}
		if (to.applies)
			gitconfig_add(load->pool, &load->config, entry);
		if (load->parts && !same(entry->section, "includeif"))
			gitconfig_add(load->pool, &load->parts[to.part].config, entry);
	}
	return status;
}

int gitload_file(struct gitload *load, const char *path, struct error *err)
{
	return load_file(load, path, (struct destination){ .applies = true }, err);
}
