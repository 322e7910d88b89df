/* Files are shared one by one, never a folder: hooks often lie beside a store of credentials. */
#include "plan/git_named.h"

#include <fnmatch.h>

#include "base/dir.h"
#include "plan/inherit/source.h"
#include "plan/parts.h"
#include "rootfs/system.h"
#include "workspace/git_files.h"
#include "workspace/rules.h"
#include "workspace/secrets.h"

#define LOOKS_MAX 512
#define HOOKS_DEPTH_MAX 3

/* Not every key that ends in "file": another program's may name its key. */
static const char *const FILE_KEYS[] = {
	"core.attributesfile",
	"commit.template",
	"blame.ignorerevsfile",
	"mailmap.file",
	"diff.orderfile",
	"format.signaturefile",
	"gpg.ssh.allowedsignersfile",
	"gpg.ssh.revocationfile",
	NULL,
};

static void look_at_config(struct git_named *named)
{
	struct pool *pool = &named->plan->pool;
	named->has_looked = true;
	named->suspects = plan_suspect_folders(pool, named->plan);
	for (size_t i = 0; i < named->load->files.count; i++) {
		struct resolved file;
		int status = resolve_path(pool, named->load->files.items[i], &file);
		strings_add(pool, &named->configs, file.path);
		if (status == 0 && (path_holder(file.path, &named->suspects) ||
				    resolved_link_in(&file, &named->suspects)))
			named->suspect_config = file.path;
	}
}

/* An image has programs of its own, but not the host's hooks. */
static bool comes_with_system(const struct plan *plan, const char *path)
{
	return plan_is_system_path(path) && !path_within(path, plan->host.real_home) &&
	       (!plan->policy->image || strstr(path, "bin/"));
}

void git_named_notice(struct plan *plan, const char *path, const char *suspect)
{
	plan_notice(
		plan,
		"git in the sandbox goes without %s, since a command could have changed %s. To share it: --read %s",
		path, suspect, path);
}

/* Returns whether something is there that the sandbox doesn't have yet, and may be given. */
static bool find(struct git_named *named, const char *path, struct resolved *found)
{
	struct plan *plan = named->plan;
	if (++named->looks > LOOKS_MAX) {
		plan_notice(plan,
			    "your git config and its hooks have more than %d files, and git in the "
			    "sandbox goes without the rest. Share their folder with --read",
			    LOOKS_MAX);
		return false;
	}
	if (resolve_path(&plan->pool, path, found) < 0 || plan_is_kernel_path(found->path) ||
	    plan_is_hidden(plan, found))
		return false;
	if (!named->has_looked)
		look_at_config(named);

	bool is_there = plan_is_shared(plan, found->path) || comes_with_system(plan, found->path);
	const char *suspect = named->suspect_config ?: resolved_link_in(found, &named->suspects);
	if (suspect && !is_there)
		git_named_notice(plan, path, suspect);
	else if (!suspect && is_there)
		plan_add_links(plan, found, FROM_GIT_CONFIG);
	return !suspect && !is_there;
}

static bool is_secret(const struct git_named *named, const char *path)
{
	AUTO_TEXT struct text text = { 0 };
	int status = read_exact(AT_FDCWD, path, SECRETS_FILE_BYTES_MAX, &text);
	return strings_have(&named->configs, path) || rules_secret(path + 1).traits ||
	       (pool_note(&named->plan->pool, status, path) == 0 &&
		secrets_recognize(text_string(&text)));
}

bool git_named_read(struct git_named *named, const char *path, bool is_named, size_t limit,
		    struct text *text)
{
	struct plan *plan = named->plan;
	struct resolved file;
	if (resolve_path(&plan->pool, path, &file) < 0 || plan_is_kernel_path(file.path) ||
	    plan_is_hidden(plan, &file))
		return false;
	if (!named->has_looked)
		look_at_config(named);
	const char *suspect = resolved_link_in(&file, &named->suspects)
				      ?: (is_named ? named->suspect_config : NULL);
	if (suspect && !plan_is_shared(plan, file.path)) {
		git_named_notice(plan, path, suspect);
		return false;
	}
	return !is_secret(named, file.path) && read_exact(AT_FDCWD, file.path, limit, text) == 0;
}

static void share(struct git_named *named, const struct resolved *file, bool only_programs)
{
	struct plan *plan = named->plan;
	if (!S_ISREG(file->st.st_mode) || (only_programs && !(file->st.st_mode & S_IXUSR)) ||
	    is_secret(named, file->path))
		return;
	plan_add_share(plan, file,
		       (struct step){ .origin = FROM_GIT_CONFIG,
				      .as_owner = path_within(file->path, plan->host.real_home) });
	inherit_cover_tokens(plan, file->path, FROM_GIT_CONFIG);
}

/* As against ~/bin or ~/.config/git. */
static bool is_for_hooks(struct plan *plan, const char *folder)
{
	return strcasestr(path_name(folder), "hook") && !plan_too_broad(plan, folder);
}

/* With the files that hooks load, where the folder has no other use. */
static void share_hooks(struct git_named *named, const char *folder, bool only_programs,
			unsigned depth)
{
	struct pool *pool = &named->plan->pool;
	struct resolved place, file;
	if (!find(named, folder, &place))
		return;
	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, place.path);
	for (const char *name; named->looks <= LOOKS_MAX && (name = dir_next(&dir));) {
		const char *path = path_join(pool, folder, name);
		if (name[0] == '.' || !find(named, path, &file))
			continue;
		bool stays_within = path_within(file.path, place.path);
		if (!S_ISDIR(file.st.st_mode))
			share(named, &file, only_programs || !stays_within);
		else if (depth < HOOKS_DEPTH_MAX && (!only_programs || ends_with(name, ".d")))
			share_hooks(named, path, only_programs || !stays_within, depth + 1);
	}
	pool_note(pool, dir.error, folder);
}

static bool is_absolute(const char *value)
{
	return value[0] == '/' || after_prefix(value, "~/");
}

/* What a shell line reads with "." or "source" is mostly a file of tokens. */
static void share_programs(struct git_named *named, const struct gitconfig_entry *entry)
{
	struct pool *pool = &named->plan->pool;
	struct strings programs = { 0 };
	struct gitconfig_entry spelled = *entry;
	AUTO_TEXT struct text line = { 0 };
	text_put_replacing(&line, entry->value, "$HOME/", "~/", SIZE_MAX);
	spelled.value = pool_text(pool, &line);
	git_key_programs(pool, &spelled, &programs);
	for (size_t i = 0; i < programs.count; i++) {
		const char *padded = pool_printf(pool, " %s", entry->value);
		bool sources =
			strstr(padded, "source") || fnmatch("*[!a-z.].[ \t]*", padded, 0) == 0;
		struct resolved file;
		if (is_absolute(programs.items[i]) &&
		    find(named, gitload_path(named->load, "/", programs.items[i]), &file))
			share(named, &file, sources);
	}
}

void git_named_share(struct git_named *named, struct gitconfig_entry *entry)
{
	bool is_hooks = gitconfig_is(entry, "core", "hookspath");
	bool is_file = listed(FILE_KEYS, gitconfig_key_text(&named->plan->pool, entry));
	if (entry->value && !is_hooks && !is_file && git_key_runs(entry))
		share_programs(named, entry);
	if (!entry->value || !(is_hooks || is_file) || !is_absolute(entry->value))
		return;

	struct resolved file;
	entry->value = gitload_path(named->load, "/", entry->value);
	if (is_hooks)
		share_hooks(named, entry->value, !is_for_hooks(named->plan, entry->value), 0);
	else if (find(named, entry->value, &file))
		share(named, &file, false);
}
