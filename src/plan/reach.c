#include "plan/reach.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "plan/kept_layers.h"
#include "plan/parts.h"
#include "plan/shared_files.h"
#include "workspace/rules.h"

#define SHELL_PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/-._@+=,"

struct query {
	struct pool *pool;
	const struct plan *plan;
	const struct layout *layout;
	const struct step *step; /* the one that decides */
	struct stat st;          /* of the host's file, if there is one */
	struct reach reach;
};

const char *step_access_name(const struct step *step)
{
	static const char *const NAMES[] = {
		[STEP_PRIVATE] = "private",   [STEP_DEVICE] = "device", [STEP_PIN] = "pinned",
		[STEP_PROTECT] = "protected", [STEP_REDIRECT] = "copy", [STEP_BLANK] = "hidden",
		[STEP_DENY] = "hidden",       [STEP_KEPT] = "kept",
	};
	if (step->kind == STEP_STACK)
		return step->writable ? "private" : "read";
	if (step_has_underlay(step))
		return "read";
	if (step->kind != STEP_SHARE)
		return NAMES[step->kind];
	if (step_is_cache(step))
		return "private";
	if (step->is_socket)
		return "socket";
	if (step->is_layered)
		return "cow";
	return step->writable ? "write" : "read";
}

/* The host's path that `path` stands for, in the step that holds it. */
static const char *on_host(struct pool *pool, const struct step *step, const char *path)
{
	if ((step->kind != STEP_SHARE && !step_is_cover(step)) || !step->source)
		return path;
	return path_clean(pool, path_join(pool, step->source, path_below(path, step->path)));
}

/* Where the step's underlay has `path`; or NULL. */
static const char *in_underlay(struct pool *pool, const struct step *step, const char *path)
{
	const char *copy = step_has_underlay(step)
				   ? path_join(pool, step->lowers[0], path_below(path, step->path))
				   : NULL;
	return copy && stat_exact(AT_FDCWD, copy, &(struct stat){ 0 }) == 0 ? copy : NULL;
}

static const char *link_at(const struct query *in, const char *path)
{
	const struct step *step = layout_step_at(in->layout, path);
	if (step->kind == STEP_LINK)
		return step->text;
	bool shows_host = step->kind == STEP_SHARE || step->kind == STEP_PROTECT ||
			  !policy_tier(in->plan->policy)->has_namespaces;
	char target[PATH_MAX];
	const char *file =
		shows_host ? on_host(in->pool, step, path) : in_underlay(in->pool, step, path);
	ssize_t size = file ? readlink(file, target, sizeof(target)) : 0;
	return size > 0 ? pool_copy(in->pool, target, (size_t)size) : NULL;
}

/* Follows links as the kernel would inside. */
static const char *follow(const struct query *in, const char *rest)
{
	const char *path = "/";
	for (int links = 0; *(rest += strspn(rest, "/")) && !in->pool->failed;) {
		const char *part = pool_copy(in->pool, rest, strcspn(rest, "/"));
		const char *next = path_clean(in->pool, path_join(in->pool, path, part));
		const char *target = links < RESOLVE_LINKS_MAX ? link_at(in, next) : NULL;
		rest += strlen(part);
		if (!target) {
			path = next;
			continue;
		}
		links++;
		path = target[0] == '/' ? "/" : path;
		rest = pool_printf(in->pool, "%s%s", target, rest);
	}
	return path;
}

static const char *quoted(struct pool *pool, const char *path)
{
	AUTO_TEXT struct text text = { 0 };
	const char *quote = path[strspn(path, SHELL_PLAIN)] ? "'" : "";
	text_put_replacing(&text, path, "'", "'\\''", SIZE_MAX);
	return pool_printf(pool, "%s%s%s", quote, text_string(&text), quote);
}

static void offer(struct query *in, const char *option, const char *path)
{
	if (!tier_find_gap(in->plan->policy->tier, option + strlen("--")))
		in->reach.flag = pool_printf(in->pool, "%s %s", option, quoted(in->pool, path));
}

static PRINTF_LIKE(3, 4) void conclude(struct query *in, enum reach_level level, const char *format,
				       ...)
{
	va_list args;
	va_start(args, format);
	in->reach.level = level;
	in->reach.reason = pool_vprintf(in->pool, format, args);
	va_end(args);
}

/* What plan_hide() has named, and so no grant shows. */
static bool is_hidden_for_good(struct query *in, const char *host_path)
{
	const struct guarded *guarded = &in->plan->guarded;
	for (size_t i = 0; i < guarded->guard_count; i++) {
		const struct guard *guard = &guarded->guards[i];
		if (guard->kind != STEP_DENY || !path_within(host_path, guard->path) ||
		    (guard->is_surveyed && guard->origin.kind != ORIGIN_HIDE))
			continue;
		in->reach.access = "hidden";
		in->reach.origin = guard->origin.label;
		conclude(in, REACH_DENIED, "hidden (%s), and no grant lifts that",
			 guard->origin.label);
		return true;
	}
	return false;
}

static void judge_cover(struct query *in)
{
	const struct step *step = in->step;
	const char *label = step->origin.label;
	if (step->kind == STEP_REDIRECT)
		return conclude(in, REACH_WRITE, "a private copy (%s)", label);
	if (step->kind == STEP_PROTECT)
		conclude(in, REACH_READ, "read-only (%s)", label);
	else if (step->kind == STEP_DENY)
		conclude(in, REACH_DENIED, "hidden (%s)", label);
	else
		conclude(in, REACH_BLANK, "hidden (%s): it reads %s", label,
			 step->text ? "without its secrets" : "as empty");
	in->reach.is_sensitive = step->origin.kind != ORIGIN_PROTECT;
	if (S_ISSOCK(in->st.st_mode))
		offer(in, "--socket", step->source);
	else if (step->origin.kind != ORIGIN_RESULT && step->origin.kind != ORIGIN_SOCKET)
		offer(in, step->kind == STEP_PROTECT ? "--write" : "--read", step->source);
}

static const struct step *find_pin(const struct query *in)
{
	for (size_t i = 0; i < in->layout->count; i++)
		if (in->layout->steps[i].kind == STEP_PIN &&
		    same(in->layout->steps[i].path, in->reach.path))
			return &in->layout->steps[i];
	return NULL;
}

/* Settings, logins and the host's programs lie in dot files, in bin, and in the system's folders.
 */
static bool may_give_away(const struct query *in, const char *path)
{
	static const char *const FOLDERS[] = { "/opt", "/run", "/sys", "/usr", "/var/lib" };
	for (size_t i = 0; i < COUNT_OF(FOLDERS); i++)
		if (path_within(path, FOLDERS[i]) && !path_within(path, in->plan->host.real_home))
			return true;
	char *rest = (char *)pool_string(in->pool, getenv("PATH") ?: "");
	for (const char *folder; (folder = strsep(&rest, ":"));)
		if (folder[0] == '/' &&
		    (path_within(folder, path) || same(path_parent(in->pool, path), folder)))
			return true;
	return strstr(path, "/.") || strstr(path, "/bin/") || ends_with(path, "/bin") ||
	       rules_secret(path).what || plan_too_broad(in->plan, path);
}

/* What the host would run from there, as in "editor settings"; NULL if a change is left alone. */
static const char *host_runs(const struct query *in, const char *host_path)
{
	const struct strings *writable = &in->plan->writable;
	for (size_t i = 0; i < writable->count; i++) {
		const char *grant = writable->items[i];
		if (path_within(host_path, grant) && !same(grant, in->plan->workspace ?: "") &&
		    rules_host_run(grant + 1, false).traits)
			return NULL;
	}
	struct rule_match rule =
		rules_host_run(path_below(host_path, in->step->source) ?: "", false);
	return rule.traits & RULE_GENERATED ? NULL : rule.what;
}

static void judge_share(struct query *in, const char *host_path)
{
	const struct step *step = in->step, *pin = find_pin(in);
	const char *label = step->origin.label;
	if (step->is_socket)
		return conclude(in, REACH_FIXED, "a socket that the command can connect to (%s)",
				label);
	if (step_is_cache(step))
		return conclude(
			in, REACH_WRITE,
			"writable (%s) through a private layer, so the host's doesn't change",
			label);
	if (!step->writable && S_ISSOCK(in->st.st_mode)) {
		in->reach.is_sensitive = true;
		offer(in, "--socket", host_path);
		return conclude(
			in, REACH_DENIED,
			"a socket in a read-only folder (%s), which only --socket is sure to open",
			label);
	}
	if (!step->writable) {
		conclude(in, REACH_READ, "read-only (%s)", label);
		in->reach.is_sensitive = step->origin.kind != ORIGIN_SYSTEM &&
					 (!step->requested || may_give_away(in, host_path));
		if (step->origin.kind != ORIGIN_SYSTEM && same(step->path, step->source))
			offer(in, "--write", in->reach.exists ? host_path : step->source);
		else if (step->origin.kind == ORIGIN_SYSTEM && path_within(step->path, "/usr") &&
			 !tier_find_gap(in->plan->policy->tier, "sudo"))
			in->reach.flag = "--sudo";
	} else if (step->is_layered) {
		conclude(in, REACH_WRITE, "writable, and --cow keeps the changes in a layer");
	} else if (host_runs(in, host_path)) {
		conclude(
			in, pin ? REACH_FIXED : REACH_WRITE,
			"writable (%s), but the host runs %s, so what is written there is set aside until you take it with hutch accept",
			label, host_runs(in, host_path));
	} else if (pin) {
		conclude(in, REACH_FIXED, "writable (%s), but can't be renamed or removed (%s)",
			 label, pin->origin.label);
	} else if (!step->is_dir && !plan_takes_saves(in->plan)) {
		conclude(in, REACH_FIXED,
			 "writable (%s), but shared by itself, so it can't be replaced by a rename",
			 label);
		in->reach.is_sensitive = may_give_away(in, path_parent(in->pool, host_path));
		if (same(step->path, step->source))
			offer(in, "--write", path_parent(in->pool, host_path));
	} else {
		conclude(in, REACH_WRITE, "writable (%s)", label);
	}

	/* At one path, --read beats --write. */
	if (step->requested && !step->writable && in->reach.flag &&
	    (!in->reach.exists || same(host_path, step->source)))
		conclude(in, REACH_READ, "read-only (%s, which must go for it to be written)",
			 label);
}

static const char *shown_elsewhere(const struct query *in)
{
	for (size_t i = 0; i < in->layout->count; i++) {
		const struct step *step = &in->layout->steps[i];
		const char *below = step->kind == STEP_SHARE && step->requested
					    ? path_below(in->reach.path, step->source)
					    : NULL;
		if (below && !same(step->path, step->source))
			return path_clean(in->pool, path_join(in->pool, step->path, below));
	}
	return NULL;
}

static const struct step *first_held(const struct query *in, const char *folder)
{
	for (size_t i = 0; i < in->layout->count; i++) {
		const struct step *step = &in->layout->steps[i];
		if (!step_is_cover(step) && path_within(step->path, folder))
			return step;
	}
	return NULL;
}

static void judge_unshared(struct query *in, const char *host_path)
{
	const char *path = in->reach.path, *elsewhere = shown_elsewhere(in);
	const char *in_home = path_below(path, in->plan->host.real_home) ?: "";
	bool may_be_secret =
		rules_secret(path).what || in_home[0] == '.' || !(in->st.st_mode & S_IROTH);
	in->reach.access = "none";
	in->reach.origin = NULL;
	in->reach.is_sensitive = may_be_secret || S_ISSOCK(in->st.st_mode) ||
				 may_give_away(in, path) || may_give_away(in, host_path);
	if (elsewhere)
		return conclude(in, REACH_NONE, "not at that place inside, but at %s", elsewhere);
	if (!in->reach.exists) {
		const char *folder = path_parent(in->pool, path);
		if (!plan_too_broad(in->plan, folder) && !plan_is_kernel_path(folder) &&
		    access(folder, W_OK) == 0)
			offer(in, "--write", folder);
		return conclude(in, REACH_NONE, "not writable, since nothing shares its folder");
	}
	if (S_ISCHR(in->st.st_mode) && plan_is_gpu_device(host_path) &&
	    !tier_find_gap(in->plan->policy->tier, "gpu"))
		in->reach.flag = "--gpu";
	if (plan_is_kernel_path(path) && !path_within(path, "/sys"))
		return conclude(in, REACH_NONE, "not in the sandbox: it is the host kernel's");
	const struct step *held = first_held(in, path);
	const char *warning = may_be_secret ? ". It may hold a secret" : "";
	in->reach.is_holder = held;
	if (held)
		conclude(
			in, REACH_NONE,
			"in the sandbox only in part, with what is shared one by one, such as %s (%s)%s",
			quoted(in->pool, held->path), held->origin.label ?: "system", warning);
	else
		conclude(in, REACH_NONE, "not in the sandbox, since nothing shares it%s", warning);
	if (S_ISSOCK(in->st.st_mode))
		offer(in, "--socket", path);
	if ((S_ISDIR(in->st.st_mode) || S_ISREG(in->st.st_mode)) && !same(path, "/run"))
		offer(in, "--read", path);
}

/* What a kept folder has by the same name is what the command finds. */
static bool is_kept(const struct query *in)
{
	return !first_held(in, in->reach.path) &&
	       kept_layers_find(in->pool, in->plan, in->step, in->reach.path).count > 0;
}

static void judge_kept(struct query *in)
{
	if (!in->plan->lasting.passing)
		return conclude(in, REACH_WRITE, "private, and kept between runs in %s",
				in->step->source);
	in->reach.access = "copy";
	conclude(in, REACH_WRITE, "private, and starts as %s has it (--from)",
		 in->plan->policy->from);
}

/* A new file is not meant for a private folder if its own is one that only the host has. */
static bool is_new_and_private(const struct query *in)
{
	const char *folder = path_parent(in->pool, in->reach.path);
	return !in->reach.exists &&
	       (first_held(in, folder) ||
		(in->step->kind == STEP_KEPT &&
		 kept_layers_find(in->pool, in->plan, in->step, folder).count > 0) ||
		!resolve_finds(in->pool, folder, &(struct stat){ 0 }));
}

static void judge_own(struct query *in, const char *host_path)
{
	const struct step *step = in->step;
	bool is_top = same(step->path, in->reach.path);
	if (step->kind == STEP_KEPT &&
	    (is_top || step->requested || is_new_and_private(in) || is_kept(in)))
		judge_kept(in);
	else if (step->kind == STEP_STACK)
		conclude(in, step->writable ? REACH_WRITE : REACH_READ,
			 "part of the sandbox's own root, which is %s",
			 step->writable ? "private and writable" : "read-only");
	else if ((step->kind == STEP_PRIVATE && (is_top || is_new_and_private(in))) ||
		 (step->kind == STEP_FILE && is_top &&
		  in->layout->steps[step->outer].kind == STEP_PRIVATE))
		conclude(in, REACH_WRITE, "private: it is writable, and the host never sees it");
	else if (step->kind == STEP_PROC || step->kind == STEP_PTYS ||
		 (is_top && step->kind == STEP_DEVICE))
		conclude(in, REACH_WRITE, "provided by the sandbox");
	else if (in_underlay(in->pool, step, in->reach.path))
		conclude(in, REACH_READ, "read-only (%s), from a copy of what is public in %s",
			 step->origin.label, step->path);
	else if (is_top)
		conclude(in, REACH_READ, "the sandbox's own, and read-only (%s)",
			 step->origin.label);
	else
		judge_unshared(in, host_path);
}

struct reach reach_find(struct pool *pool, const struct plan *plan, const struct layout *layout,
			const char *path)
{
	struct query in = { pool, plan, layout };
	in.reach.path = follow(&in, path);
	in.step = layout_step_at(layout, in.reach.path);
	in.reach.origin = in.step->origin.label;
	in.reach.access = step_access_name(in.step);

	/* A link that is left in a share is past the kernel's limit, or has just been planted. */
	struct resolved host = { on_host(pool, in.step, in.reach.path) };
	int status = in.step->kind == STEP_SHARE || step_is_cover(in.step)
			     ? stat_exact(AT_FDCWD, host.path, &host.st)
			     : resolve_path(pool, host.path, &host);
	in.reach.exists = status == 0;
	in.reach.is_missing = status == -ENOENT;
	in.reach.is_socket = in.reach.exists && S_ISSOCK(host.st.st_mode);
	in.st = host.st;
	if (is_hidden_for_good(&in, host.path))
		return in.reach;
	if (step_is_cover(in.step))
		judge_cover(&in);
	else if (in.step->kind == STEP_SHARE)
		judge_share(&in, host.path);
	else
		judge_own(&in, host.path);
	if (!in.reach.access)
		in.reach.access = in.reach.level == REACH_READ ? "read" : "private";
	return in.reach;
}

const char *reach_describe(struct pool *pool, const struct reach *reach)
{
	static const char *const AIMS[] = {
		[REACH_NONE] = "share", [REACH_DENIED] = "share",  [REACH_BLANK] = "share",
		[REACH_READ] = "write", [REACH_FIXED] = "replace",
	};
	enum reach_level level = reach->exists ? reach->level : REACH_READ;
	return pool_printf(
		pool, "%s%s is %s%s", quoted(pool, reach->path),
		reach->is_missing ? " doesn't exist on the host. Inside, that path" : "",
		reach->reason,
		reach->flag ? pool_printf(pool, ". To %s it: %s", AIMS[level], reach->flag) : "");
}
