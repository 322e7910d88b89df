/*
 * srt and hutch resolve conflicts in opposite ways. There, denyWrite beats an allowWrite within it,
 * and allowRead beats a denyRead around it. Here, --write beats --protect, and --hide beats all. So
 * every path is resolved first, and options are given only for what wins under srt.
 */
#include "policy/definition/srt/files.h"

#include <unistd.h>

#include "base/dir.h"
#include "base/expand.h"
#include "base/path.h"
#include "init/landlock.h"
#include "policy/definition/merge.h"
#include "policy/definition/srt/glob.h"
#include "policy/definition/srt/search.h"
#include "policy/paths.h"
#include "policy/policy.h"
#include "workspace/git/repo.h"

/* No host path in these can be shared, or needs to be hidden. */
static const char *const KERNEL_FOLDERS[] = { "/proc", "/dev", "/sys", NULL };

struct translation {
	struct pool *pool;
	const struct source *srt;
	struct setting_list *all;
	struct strings *notices;
	struct error *err;
	const char *workspace; /* or NULL */
	const char *project;   /* the top of its repository, or else the workspace */
	struct gitrepo repo;

	/* From the file. Each value is an absolute path, and a grant's has no link in it. */
	struct setting_list reads, writes, hides, protects;

	/* Resolved, and with the flags' grants. */
	struct strings readable, writable, unwritable, hidden;
};

static void add(struct translation *in, const char *option, const char *value, const char *origin)
{
	setting_list_add(
		in->pool, in->all,
		(struct setting){ option_find(option), value, origin, .source = SETTING_FROM_SRT });
}

static void leave_out(struct translation *in, const struct setting *grant, const char *why)
{
	strings_add(
		in->pool, in->notices,
		pool_printf(in->pool, "%s: %s is left out: %s", grant->origin, grant->value, why));
}

static const char *own_origin(struct translation *in, const char *what)
{
	return pool_printf(in->pool, "%s:(%s)", in->srt->name, what);
}

static void add_values(struct translation *in, struct strings *paths,
		       const struct setting_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		strings_add(in->pool, paths, setting_real_path(in->pool, list->items[i].value));
}

static bool any_within(const struct strings *paths, const char *folder)
{
	for (size_t i = 0; i < paths->count; i++)
		if (path_within(paths->items[i], folder))
			return true;
	return false;
}

static void read_flags(struct translation *in)
{
	in->workspace = setting_list_workspace(in->pool, in->all);
	const char *home = setting_real_path(in->pool, "~");
	for (const char *top = in->workspace; top && !gitrepo_open(in->pool, top, &in->repo);) {
		top = path_parent(in->pool, top);
		top = paths_could_be_workspace(top, home) ? top : NULL;
	}
	in->project = in->repo.top ?: in->workspace;
	setting_list_real_paths(in->pool, in->all, "read", &in->readable);
	setting_list_real_paths(in->pool, in->all, "write", &in->writable);
}

static const char *why_unshareable(struct translation *in, const char *path)
{
	struct resolved place;
	int status = resolve_path(in->pool, path, &place);
	if (place.links.count > 0)
		return pool_printf(in->pool, "it leads through a link. If you mean %s, name that",
				   place.path);
	if (status < 0)
		return error_reason(status);
	bool is_kernels = false;
	for (const char *const *folder = KERNEL_FOLDERS; *folder; folder++)
		is_kernels |= path_within(place.path, *folder);
	if (is_kernels || same(place.path, "/run"))
		return "the sandbox has its own";
	if (strstr(place.path, ":/"))
		return "it would be taken for PATH:DEST";
	if (!S_ISDIR(place.st.st_mode) && !S_ISREG(place.st.st_mode))
		return "it is not a file or a folder";
	return NULL;
}

static void take_grant(struct translation *in, struct setting grant, bool is_glob)
{
	const char *why = is_glob ? "a grant takes no glob" : why_unshareable(in, grant.value);
	if (why)
		return leave_out(in, &grant, why);
	grant.value = setting_real_path(in->pool, grant.value);
	setting_list_add(in->pool, same(grant.option->name, "write") ? &in->writes : &in->reads,
			 grant);
}

static struct strings shared_folders(struct translation *in)
{
	struct strings shown = { 0 };
	if (in->project)
		strings_add(in->pool, &shown, in->project);
	const struct strings *grants[] = { &in->readable, &in->writable };
	for (size_t i = 0; i < COUNT_OF(grants); i++)
		for (size_t j = 0; j < grants[i]->count; j++)
			strings_add_new(in->pool, &shown, grants[i]->items[j]);
	add_values(in, &shown, &in->reads);
	add_values(in, &shown, &in->writes);
	return shown;
}

/* --hide gets the patterns themselves, since a lasting sandbox expands them before each command. */
static int take_glob(struct translation *in, struct setting denial, const char *glob)
{
	struct strings shown = shared_folders(in), patterns = { 0 }, matches = { 0 };
	bool hides = same(denial.option->name, "hide");
	int status = srt_glob_convert(in->pool, glob, &shown, &patterns, in->err);
	for (size_t i = 0; status == 0 && i < patterns.count; i++) {
		status = expand_pattern(in->pool, "/", patterns.items[i], &matches, in->err);
		if (hides)
			add(in, "hide", patterns.items[i], denial.origin);
	}
	for (size_t i = 0; i < matches.count; i++) {
		denial.value = matches.items[i];
		if (hides)
			strings_add(in->pool, &in->hidden,
				    setting_real_path(in->pool, denial.value));
		else
			setting_list_add(in->pool, &in->protects, denial);
	}
	return status < 0 ? error_prefix(in->err, "%s: %s", denial.origin, glob) : 0;
}

/* srt drops these from the end of any path, even a file's. */
static const char *without_ending(struct pool *pool, const char *typed)
{
	size_t length = strlen(typed);
	if (ends_with(typed, "/**"))
		length -= strlen("**");
	while (length > 1 &&
	       (typed[length - 1] == '/' || strncmp(typed + length - 2, "/.", 2) == 0))
		length--;
	return pool_copy(pool, typed, length);
}

static bool is_literal(const struct translation *in, const struct setting *setting)
{
	for (size_t i = 0; i < in->srt->extras.literals.count; i++)
		if (in->srt->extras.literals.items[i] == setting->value)
			return true;
	return false;
}

/* A relative path starts from the current folder, wherever the file lies. */
static int take_path(struct translation *in, struct setting setting)
{
	bool may_be_glob = !is_literal(in, &setting);
	const char *typed = may_be_glob ? without_ending(in->pool, setting.value) : setting.value;
	if (paths_absolute(in->pool, typed, &setting.value, in->err) < 0)
		return in->err->code;
	if (!strchr("/~", typed[0]))
		setting.value = path_clean(in->pool, setting.value);

	bool is_glob = may_be_glob && expand_has_pattern(typed);
	if (setting.option->value == VALUE_GRANT)
		take_grant(in, setting, is_glob || (may_be_glob && strchr(typed, ']')));
	else if (is_glob)
		return take_glob(in, setting, typed);
	else
		setting_list_add(in->pool,
				 same(setting.option->name, "hide") ? &in->hides : &in->protects,
				 setting);
	return 0;
}

static int take_paths(struct translation *in, bool of_grants)
{
	for (size_t i = 0; i < in->srt->settings.count; i++) {
		const struct setting *setting = &in->srt->settings.items[i];
		if (!setting->option->read_network &&
		    (setting->option->value == VALUE_GRANT) == of_grants &&
		    take_path(in, *setting) < 0)
			return in->err->code;
	}
	return 0;
}

static void drop_grants_within(struct translation *in, struct setting_list *grants,
			       const struct strings *denied, const char *why)
{
	size_t kept = 0;
	for (size_t i = 0; i < grants->count; i++)
		if (path_holder(grants->items[i].value, denied))
			leave_out(in, &grants->items[i], why);
		else
			grants->items[kept++] = grants->items[i];
	grants->count = kept;
}

/* In a denied folder, srt lays each allowRead over the allowWrites that lie within it. */
static void drop_shadowed_writes(struct translation *in)
{
	struct strings denied = { 0 }, written = { 0 }, read_only = { 0 };
	add_values(in, &denied, &in->hides);
	for (size_t i = 0; i < in->writes.count; i++)
		if (path_holder(in->writes.items[i].value, &denied))
			strings_add(in->pool, &written, in->writes.items[i].value);
	for (size_t i = 0; i < in->reads.count; i++) {
		const char *path = in->reads.items[i].value;
		if (path_holder(path, &denied) && !path_holder(path, &written))
			strings_add(in->pool, &read_only, path);
	}
	drop_grants_within(
		in, &in->writes, &read_only,
		"under srt, an allowRead around it makes it read-only. To write it: --write");
}

/* It would beat the --protect that a denial becomes. */
static int check_typed_writes(struct translation *in)
{
	for (size_t i = 0; i < in->writable.count; i++) {
		const char *denied = path_holder(in->writable.items[i], &in->unwritable);
		if (denied)
			return refuse(in->err, "--write %s: under %s, %s is kept read-only",
				      in->writable.items[i], in->srt->name, denied);
	}
	return 0;
}

/* Keeps just the writes that srt would let happen. `mandatory` gets what it protects unasked. */
static int choose_writes(struct translation *in, struct strings *mandatory)
{
	const char *cwd = paths_cwd(in->pool);
	bool allows_config = in->srt->extras.allows_git_config;
	struct strings wanted = { 0 };
	add_values(in, &wanted, &in->writes);
	setting_list_real_paths(in->pool, in->all, "write", &wanted);
	if ((path_holder(cwd, &wanted) || any_within(&wanted, cwd)) &&
	    srt_search_mandatory(in->pool, cwd, in->srt->extras.search_depth, allows_config,
				 mandatory, in->err) < 0)
		return error_prefix(in->err, "%s", own_origin(in, "always read-only"));
	if (in->repo.top && !allows_config)
		strings_add_new(in->pool, mandatory,
				path_join(in->pool, in->repo.common_dir, "config"));

	add_values(in, &in->unwritable, &in->protects);
	for (size_t i = 0; i < mandatory->count; i++)
		strings_add(in->pool, &in->unwritable,
			    setting_real_path(in->pool, mandatory->items[i]));
	strings_add(in->pool, &in->unwritable, in->srt->place.path);
	if (check_typed_writes(in) < 0)
		return in->err->code;
	drop_grants_within(in, &in->writes, &in->unwritable, "it is kept read-only");
	drop_shadowed_writes(in);
	add_values(in, &in->writable, &in->writes);
	add_values(in, &in->readable, &in->reads);
	return 0;
}

static bool is_granted(const struct translation *in, const char *path)
{
	return path_holder(path, &in->readable) || path_holder(path, &in->writable);
}

static bool has_grant_within(const struct translation *in, const char *folder)
{
	return any_within(&in->readable, folder) || any_within(&in->writable, folder);
}

static bool is_grant(const struct translation *in, const char *path)
{
	return strings_have(&in->readable, path) || strings_have(&in->writable, path);
}

/* Hides all in a folder but its grants. What a link there leads to is judged where it lies. */
static int hide_around(struct translation *in, const char *folder, const char *origin)
{
	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, folder);
	for (const char *name; (name = dir_next(&dir));) {
		const char *path = path_join(in->pool, folder, name);
		if (dir.type == DT_LNK || listed(KERNEL_FOLDERS, path) || is_grant(in, path))
			continue;
		if (in->all->count > POLICY_PATHS_MAX)
			return refuse(in->err, "%s: more than %d paths would be hidden", origin,
				      POLICY_PATHS_MAX);
		if (!has_grant_within(in, path))
			add(in, "hide", path, origin);
		else if (hide_around(in, path, origin) < 0)
			return in->err->code;
	}
	return dir.error < 0 ? fail(in->err, dir.error, "list %s, for %s", folder, origin) : 0;
}

static bool lies_in_a_grant(struct translation *in, const char *path)
{
	return !same(path, "/") && is_granted(in, path_parent(in->pool, path));
}

/* Whether a folder itself would show inside, so that hiding what is in it now would not do. */
static bool is_in_view(struct translation *in, const char *path)
{
	return lies_in_a_grant(in, path) || (in->workspace && path_within(path, in->project));
}

static bool is_allowed_within(const struct translation *in, const char *path, const char *folder)
{
	for (const char *at = path; at && path_within(at, folder);
	     at = same(at, "/") ? NULL : path_parent(in->pool, at))
		if (is_grant(in, at))
			return true;
	return false;
}

static int translate_deny_read(struct translation *in, const struct setting *denial)
{
	struct resolved place;
	int status = resolve_path(in->pool, denial->value, &place);
	const char *path = place.path, *top = in->project;
	if (top && path_within(top, path) && !is_allowed_within(in, top, path))
		return refuse(in->err,
			      "%s: %s holds the project, %s. Add that to allowRead, or pass "
			      "--no-workspace",
			      denial->origin, path, top);
	if (status < 0 && status != -ENOENT && !is_in_view(in, path))
		return 0;

	/* Of such a folder, only the grants within it show, and the system's own files. */
	bool is_shared = same(path, top ?: "") ? lies_in_a_grant(in, path) : is_in_view(in, path);
	bool is_unshared_folder = !is_shared && S_ISDIR(place.st.st_mode);

	/* No allowRead lifts srt's mask from a credential, and hiding stands in for that. */
	bool is_credential =
		denial->source == SETTING_FROM_SRT_CREDENTIALS && !S_ISDIR(place.st.st_mode);
	bool is_allowed_again = !is_credential && strings_have(&in->readable, path) &&
				!path_holder(path, &in->writable);
	if (is_allowed_again || (is_unshared_folder && is_grant(in, path)))
		return 0;
	if (is_unshared_folder && has_grant_within(in, path))
		return hide_around(in, path, denial->origin);
	strings_add(in->pool, &in->hidden, path);
	add(in, "hide", denial->value, denial->origin);
	return 0;
}

static int translate_deny_write(struct translation *in, const struct setting *denial)
{
	struct resolved place;
	int status = resolve_path(in->pool, denial->value, &place);
	bool is_writable = path_holder(place.path, &in->writable);
	if (!is_writable && !resolved_link_in(&place, &in->writable))
		return 0;

	/* A --read shares, too. So it is not for where a link leads, if that has no grant. */
	if (status == 0 && is_writable && in->workspace && path_within(in->workspace, place.path)) {
		add(in, "read", place.path, denial->origin);
		return 0;
	}

	/* Only what exists can be covered. A run sets the rest aside, but a stored --protect would
	 * not. */
	const char *parent = path_parent(in->pool, place.path);
	if (status < 0 && in->srt->extras.is_lasting && path_holder(parent, &in->writable) &&
	    !path_holder(parent, &in->hidden)) {
		for (size_t i = 0; i < in->unwritable.count; i++)
			if (path_within(parent, in->unwritable.items[i]) &&
			    resolve_finds(in->pool, in->unwritable.items[i], &(struct stat){ 0 }))
				return 0;
		return refuse(
			in->err,
			"%s: %s doesn't exist, and a lasting sandbox can't keep it from being created. "
			"Create it first, or take it off the list",
			denial->origin, place.path);
	}
	add(in, "protect", denial->value, denial->origin);
	return 0;
}

static void translate_mandatory(struct translation *in, const struct strings *mandatory)
{
	bool lacks_some = false;
	for (size_t i = 0; i < mandatory->count; i++) {
		struct resolved place;
		int status = resolve_path(in->pool, mandatory->items[i], &place);
		if (!path_holder(place.path, &in->writable) &&
		    !resolved_link_in(&place, &in->writable))
			continue;
		lacks_some |= status < 0;
		add(in, "protect", mandatory->items[i], own_origin(in, "always read-only"));
	}
	if (lacks_some)
		strings_add(in->pool, in->notices,
			    pool_printf(in->pool,
					"%s: srt keeps shell, editor and git settings from being "
					"created here. hutch %s, or with --cow "
					"holds them back",
					in->srt->name,
					in->srt->extras.is_lasting ? "only reports new ones"
								   : "sets new ones aside"));
}

static bool may_write(const struct translation *in, const char *path)
{
	return path_holder(path, &in->writable) && !path_holder(path, &in->unwritable);
}

static int translate_grants(struct translation *in)
{
	drop_grants_within(in, &in->writes, &in->hidden, "it lies in what is hidden");
	drop_grants_within(in, &in->reads, &in->hidden, "it lies in what is hidden");
	bool is_layered =
		in->workspace && (merge_find(in->all, "cow") || merge_find(in->all, "cow-copy"));
	if (is_layered && !may_write(in, in->workspace))
		return refuse(in->err,
			      "--cow needs a writable workspace, and %s lets nothing write %s",
			      in->srt->name, in->workspace);
	for (size_t i = 0; i < in->writes.count; i++)
		if (!is_layered || !path_within(in->writes.items[i].value, in->workspace))
			setting_list_add(in->pool, in->all, in->writes.items[i]);

	/* Our --read would also take away the right to write. */
	for (size_t i = 0; i < in->reads.count; i++)
		if (!path_holder(in->reads.items[i].value, &in->writable))
			setting_list_add(in->pool, in->all, in->reads.items[i]);

	/* We would let the command write these two unasked. */
	if (in->workspace && !may_write(in, in->workspace))
		add(in, "read", in->workspace, own_origin(in, "not in allowWrite"));
	if (in->repo.top && !path_within(in->repo.common_dir, in->workspace) &&
	    !may_write(in, in->repo.common_dir))
		add(in, "protect", in->repo.common_dir, own_origin(in, "not in allowWrite"));
	return 0;
}

/* srt lets no Unix socket be opened. On an older kernel, we can only cover those that exist. */
static int hide_sockets(struct translation *in)
{

	if (in->srt->extras.allows_sockets || landlock_abi() >= LANDLOCK_ABI_SOCKETS)
		return 0;

	struct strings folders = shared_folders(in), sockets = { 0 };
	const char *origin = own_origin(in, "host sockets");
	for (size_t i = 0; i < folders.count; i++)
		strings_add(in->pool, &in->hidden, folders.items[i]);
	for (size_t i = 0; i < folders.count; i++)
		if (srt_search_sockets(in->pool, folders.items[i], &in->hidden, &sockets, in->err) <
		    0)
			return error_prefix(in->err, "%s: %s", origin, folders.items[i]);
	for (size_t i = 0; i < sockets.count; i++)
		add(in, "hide", sockets.items[i], origin);
	return 0;
}

int srt_files_translate(struct pool *pool, const struct source *srt, struct setting_list *all,
			struct strings *notices, struct error *err)
{
	struct translation in = { pool, srt, all, notices, err };
	struct strings mandatory = { 0 };
	if (!paths_cwd(pool))
		return fail(err, -ENOENT, "find the current folder");
	read_flags(&in);
	if (take_paths(&in, true) < 0 || take_paths(&in, false) < 0 ||
	    choose_writes(&in, &mandatory) < 0)
		return err->code;
	for (size_t i = 0; i < in.hides.count; i++)
		if (translate_deny_read(&in, &in.hides.items[i]) < 0)
			return err->code;
	for (size_t i = 0; i < in.protects.count; i++)
		if (translate_deny_write(&in, &in.protects.items[i]) < 0)
			return err->code;
	translate_mandatory(&in, &mandatory);
	return translate_grants(&in) ?: hide_sockets(&in);
}
