#include "plan/git_view.h"

#include <stdlib.h>

#include "base/fd.h"
#include "net/rules/decide.h"
#include "net/rules/ssh.h"
#include "plan/git_named.h"
#include "plan/left_out.h"
#include "plan/parts.h"
#include "workspace/git/keys.h"

#define IGNORES_BYTES_MAX (256 * KIB)

static const char *config_text(struct plan *plan, const struct gitconfig *config)
{
	AUTO_TEXT struct text text = { 0 };
	gitconfig_write(config, &text);
	return pool_text(&plan->pool, &text);
}

static void set_ignore_file(struct plan *plan, struct gitconfig *config, const char *path)
{
	gitconfig_add(&plan->pool, config,
		      &(struct gitconfig_entry){
			      .section = "core", .name = "excludesfile", .value = path });
}

bool git_view_has_ssh(struct plan *plan, const struct host *host)
{
	const struct network_policy *network = &plan->policy->network;
	for (size_t i = 0; i < network->ssh.count; i++) {
		struct ssh_destination lent;
		if (ssh_destination_parse(&plan->pool, network->ssh.items[i], &lent,
					  &(struct error){ 0 }) == 0 &&
		    strcasecmp(lent.name, host->name) == 0)
			return true;
	}
	struct decision decision = decide_connection(network, &(struct target){ *host, PORT_SSH });
	return decision.ruling == RULING_ALLOWED && !decision.by_request;
}

/* Such a rewrite would lead a URL that can work to one that can't. */
static bool leads_to_closed_ssh(struct plan *plan, const struct gitconfig_entry *entry)
{
	if (!same(entry->section, "url") || !entry->subsection ||
	    !after_prefix(entry->value ?: "", "http"))
		return false;
	const char *base = entry->subsection, *name = after_prefix(base, "ssh://");
	if (!name && (base[strcspn(base, ":/")] != ':' || strstr(base, "://")))
		return false;
	name = name ?: base;
	const char *sign = memchr(name, '@', strcspn(name, ":/"));
	name = sign ? sign + 1 : name;
	struct host host;
	return !host_parse(name, strcspn(name, ":/"), &host) || !git_view_has_ssh(plan, &host);
}

/* An image lacks the host's pager and editor, and git can do without them. */
static bool is_missing_in_image(const struct gitconfig_entry *entry)
{
	return same(entry->section, "pager") || same(entry->name, "pager") ||
	       same(entry->name, "editor") || gitconfig_is(entry, "interactive", "difffilter") ||
	       gitconfig_is(entry, "diff", "external");
}

#define NO_SIGNATURE(advice)                                                                           \
	"sh -c 'echo hutch: your git config asks for a signature, and your key stays outside. " advice \
	" To go without: git commit --no-gpg-sign >&2; false'"

/* Git asks this command for a key only if it has none, and shows what it says. */
static void refuse_signing(struct plan *plan, const struct gitconfig *config,
			   struct gitconfig *shown)
{
	const char *format = gitconfig_get(config, "gpg", "format")
				     ?: gitconfig_get(&plan->draft->personal_git, "gpg", "format");
	const char *command =
		same(format ?: "", "ssh")
			? NO_SIGNATURE("To lend your ssh key: hutch run --sign.")
			: NO_SIGNATURE(
				  "A GnuPG or X.509 key cannot be lent, so sign outside afterwards.");
	gitconfig_add(&plan->pool, shown,
		      &(struct gitconfig_entry){ "gpg", NULL, "format", "ssh" });
	gitconfig_add(&plan->pool, shown,
		      &(struct gitconfig_entry){ "gpg", "ssh", "defaultkeycommand", command });
}

/* One key is lent. Where a condition chooses another, git must ask for that, and fail. */
static void show_signing_key(struct plan *plan, const struct gitconfig *config,
			     struct gitconfig *shown)
{
	const char *lent = gitconfig_get(&plan->draft->personal_git, "user", "signingkey") ?: "";
	const char *here = gitconfig_get(config, "user", "signingkey");
	bool is_for_ssh = strchr(lent, '/') || strstr(lent, " AAAA");
	if (here && is_for_ssh && network_lends_agent(&plan->policy->network))
		gitconfig_add(&plan->pool, shown,
			      &(struct gitconfig_entry){ "user", NULL, "signingkey",
							 same(here, lent) ? GIT_VIEW_SIGNING_KEY
									  : GIT_VIEW_SIGNING_KEY
								 ".not-lent" });
}

/* `safe` has the entries of `all` that are shown, in order. A subsection may be a URL with a login.
 */
static void note_withheld(struct plan *plan, const struct gitconfig *all,
			  const struct gitconfig *safe, struct gitconfig *shown)
{
	struct strings keys = { 0 };
	for (size_t i = 0, next = 0; i < all->count; i++) {
		struct gitconfig_entry entry = all->entries[i];
		bool is_shown = next < safe->count && safe->entries[next].name == entry.name &&
				safe->entries[next].start == entry.start;
		next += is_shown;
		if (is_shown || !entry.name)
			continue;
		entry.subsection = entry.subsection ? "*" : NULL;
		strings_add(&plan->pool, &keys, gitconfig_key_text(&plan->pool, &entry));
		entry.value =
			"!echo 'hutch: this alias stays outside, since it seems to hold a secret' >&2; false";
		if (same(entry.section, "alias") && !entry.subsection)
			gitconfig_add(&plan->pool, shown, &entry);
	}
	left_out_keys(plan, "git's config", &keys);
}

static bool asks_for_signature(const struct gitconfig_entry *entry)
{
	return (same(entry->name, "gpgsign") || same(entry->name, "forcesignannotated")) &&
	       !same(entry->value ?: "", "false");
}

static void show(struct plan *plan, const struct gitconfig *config, struct gitconfig *shown)
{
	struct gitconfig safe = { 0 };
	bool signs = false;
	gitkeys_show(&plan->pool, config, &safe);
	note_withheld(plan, config, &safe, shown);
	for (size_t i = 0; i < safe.count; i++) {
		const struct gitconfig_entry *entry = &safe.entries[i];
		signs |= asks_for_signature(entry);
		if (!leads_to_closed_ssh(plan, entry) &&
		    !(plan->policy->image && is_missing_in_image(entry)))
			gitconfig_add(&plan->pool, shown, entry);
	}
	if (signs)
		refuse_signing(plan, config, shown);
}

/* Without a mount namespace, hutch's files lie elsewhere, but still side by side. */
static const char *part_path(struct plan *plan, size_t index, bool is_relative)
{
	const char *path = pool_printf(&plan->pool, GIT_VIEW_SYSTEM_CONFIG ".%zu", index);
	return is_relative ? path_name(path) : path;
}

/* Inside, URLs have lost their user names, and those may be what tells two accounts apart. */
static bool can_be_judged_inside(const struct gitload *load, const char *condition)
{
	const char *pattern = after_prefix(condition, GITLOAD_HAS_URL);
	for (size_t i = 0; pattern && i < load->urls.count; i++)
		if (!same(load->urls.items[i],
			  giturl_without_credentials(load->pool, load->urls.items[i])))
			return false;
	return !pattern || same(pattern, giturl_without_credentials(load->pool, pattern));
}

/* Git inside judges the conditions, so they follow each switch of branch and each new clone. */
static void show_include(struct plan *plan, const struct gitload *load, size_t index,
			 struct gitconfig *shown)
{
	const struct gitload_part *part = &load->parts[index];
	const char *path = part_path(plan, index, !policy_tier(plan->policy)->has_namespaces);
	if (can_be_judged_inside(load, part->condition))
		gitconfig_add(
			&plan->pool, shown,
			&(struct gitconfig_entry){ "includeif", part->condition, "path", path });
	else if (part->applies)
		gitconfig_add(&plan->pool, shown,
			      &(struct gitconfig_entry){ "include", NULL, "path", path });
}

static void show_part(struct plan *plan, const struct gitload *load, size_t index,
		      struct git_named *named, struct gitconfig *shown)
{
	const struct gitconfig *all = &load->parts[index].config;
	for (size_t start = 0, end; start < all->count; start = end + 1) {
		for (end = start;
		     end < all->count && !same(all->entries[end].section, "includeif");)
			end++;
		size_t first = shown->count;
		const struct gitconfig run = { all->entries + start, end - start };
		show(plan, &run, shown);
		show_signing_key(plan, &run, shown);
		for (size_t i = first; i < shown->count; i++)
			git_named_share(named, &shown->entries[i]);
		if (end < all->count)
			show_include(plan, load, all->entries[end].start, shown);
	}
}

/* Git looks for this file in the home folder, which is another inside. */
static void show_default_attributes(struct git_named *named, const char *folder,
				    struct gitconfig *shown)
{
	struct pool *pool = &named->plan->pool;
	struct gitconfig_entry entry = { "core", NULL, "attributesfile",
					 path_join(pool, folder, "git/attributes") };
	if (!gitrepo_has(pool, folder, "git/attributes"))
		return;
	git_named_share(named, &entry);
	gitconfig_add(pool, shown, &entry);
}

static void load_or_notice(struct plan *plan, struct gitload *load, const char *path)
{
	struct error err;
	if (gitload_file(load, path, &err) < 0 && err.code != -EACCES)
		plan_notice(plan, "%s. Git in the sandbox goes without those settings", err.text);
}

static void read_personal_ignores(struct git_named *named, const char *folder)
{
	struct plan *plan = named->plan;
	const char *value = gitconfig_get(&named->load->config, "core", "excludesfile");
	const char *path =
		gitload_path(named->load, value ? plan->host.home : folder, value ?: "git/ignore");
	AUTO_TEXT struct text text = { 0 };
	bool found = git_named_read(named, path, value, IGNORES_BYTES_MAX, &text);
	plan->personal_ignores = found ? pool_text(&plan->pool, &text) : "";
}

void plan_personal_git(struct plan *plan)
{
	struct pool *pool = &plan->pool;
	struct gitload_part parts[GITLOAD_FILES_MAX + 1] = { 0 };
	struct gitload load = { .pool = pool,
				.home = plan->host.real_home,
				.git_dir = plan->draft->repo.git_dir,
				.hidden = &plan->draft->hidden,
				.parts = parts };
	const char *folder = plan_xdg_folder(plan, "XDG_CONFIG_HOME", ".config");
	const char *system = getenv("GIT_CONFIG_SYSTEM"), *global = getenv("GIT_CONFIG_GLOBAL");
	if (!getenv("GIT_CONFIG_NOSYSTEM"))
		load_or_notice(plan, &load, system && system[0] == '/' ? system : "/etc/gitconfig");
	if (global && global[0] == '/') {
		load_or_notice(plan, &load, global);
	} else {
		load_or_notice(plan, &load, path_join(pool, folder, "git/config"));
		load_or_notice(plan, &load, path_join(pool, plan->host.real_home, ".gitconfig"));
	}
	for (size_t i = 0; plan->writable.count > 0 && i < load.files.count; i++)
		plan_protect(plan, load.files.items[i], FROM_GIT_CONFIG);
	plan->draft->personal_git = load.config;

	if (plan->policy->user) {
		plan->personal_ignores = "";
		plan_add_file(plan, GIT_VIEW_SYSTEM_CONFIG, "", FROM_GIT);
		return;
	}

	struct git_named named = { plan, &load };
	for (size_t i = 1; i <= load.last_part; i++) {
		struct gitconfig part = { 0 };
		show_part(plan, &load, i, &named, &part);
		plan_add_file(plan, part_path(plan, i, false), config_text(plan, &part), FROM_GIT);
	}

	struct gitconfig shown = { 0 };
	show_default_attributes(&named, folder, &shown);
	show_part(plan, &load, 0, &named, &shown);
	read_personal_ignores(&named, folder);
	if (plan->personal_ignores[0]) {
		set_ignore_file(plan, &shown, PLAN_GUIDE_FOLDER "/gitignore");
		plan_add_file(plan, PLAN_GUIDE_FOLDER "/gitignore", plan->personal_ignores,
			      FROM_GIT);
	}
	plan_add_file(plan, GIT_VIEW_SYSTEM_CONFIG, config_text(plan, &shown), FROM_GIT);
	plan_add(plan, (struct step){ STEP_LINK, "/etc/gitconfig", .text = GIT_VIEW_SYSTEM_CONFIG,
				      .origin = FROM_GIT });
}

/* Inside another sandbox, a repository's config is a link to that sandbox's copy. */
static struct strings find_readable(struct plan *plan)
{
	struct strings paths = { 0 };
	strings_add(&plan->pool, &paths, PLAN_GIT_COPIES);
	for (const struct step *step = plan->layout.steps;
	     step < plan->layout.steps + plan->layout.count; step++)
		if (step->kind == STEP_SHARE && (step->writable || step->requested ||
						 same(step->source, plan->draft->repo.top ?: "")))
			strings_add(&plan->pool, &paths, step->source);
	return paths;
}

/* Only the workspace's repository is spoken of: a command may have made another to ask for files.
 */
static bool is_missed(struct plan *plan, const struct gitload *load, const struct resolved *file)
{
	return same(load->git_dir, plan->draft->repo.git_dir ?: "") && S_ISREG(file->st.st_mode) &&
	       !path_holder(file->path, &load->bounds) && !plan_is_kernel_path(file->path) &&
	       !path_within(file->path, PLAN_GUIDE_FOLDER) && !plan_is_hidden(plan, file);
}

/* A file that has only credentials would stay outside anyway. */
static void notice_unread(struct plan *plan, const struct gitload *load, const char *path)
{
	struct resolved file;
	struct gitconfig all = { 0 }, safe = { 0 };
	if (resolve_path(&plan->pool, path, &file) < 0 || !is_missed(plan, load, &file))
		return;
	gitrepo_read_config(&plan->pool, file.path, &all, &(struct error){ 0 });
	gitkeys_show(&plan->pool, &all, &safe);
	if (safe.count > 0)
		git_named_notice(plan, file.path, load->files.items[0]);
}

struct gitload git_view_load(struct plan *plan, const char *common_dir, const char *git_dir)
{
	struct gitload load = { .pool = &plan->pool,
				.home = plan->host.real_home,
				.git_dir = git_dir,
				.bounds = find_readable(plan),
				.hidden = &plan->draft->hidden };
	load_or_notice(plan, &load, path_join(&plan->pool, common_dir, "config"));
	for (size_t i = 0; i < load.files.count; i++)
		notice_unread(plan, &load, load.files.items[i]);
	return load;
}

/* An included file in the git folder is only there for config, and often for its credentials. */
void git_view_guard_include(struct plan *plan, const char *path)
{
	struct resolved file;
	if (resolve_path(&plan->pool, path, &file) == 0 && S_ISREG(file.st.st_mode) &&
	    strstr(file.path, ".git/") && path_holder(file.path, &plan->writable))
		plan_add_guard(plan,
			       (struct guard){ STEP_BLANK, file.path, .origin = FROM_GIT_CONFIG });
}

void git_view_copy_config(struct plan *plan, const char *git_dir, const char *name,
			  const struct git_view *view)
{
	struct pool *pool = &plan->pool;
	struct resolved file;
	const char *path = path_join(pool, git_dir, name);
	int status = resolve_path(pool, path, &file);
	plan_pin_links(plan, &file, FROM_GIT_CONFIG);

	/* The link to an outer sandbox's copy stays, and ours takes the place that it leads to. */
	bool is_outer = status == 0 && path_within(file.path, PLAN_GIT_COPIES);
	if (status < 0 || !S_ISREG(file.st.st_mode) ||
	    !(is_outer || path_holder(file.path, &plan->writable)))
		return;

	struct config_copy copy = { .host_path = file.path };
	struct error ignored;
	gitrepo_read_config(pool, file.path, &copy.host, &ignored);
	show(plan, view ? view->config : &copy.host, &copy.shown);
	if (view && view->tree)
		set_ignore_file(plan, &copy.shown, view->tree->ignore_path);

	/* git gc passes over a log that is a link, and would prune what only that log names. */
	for (size_t i = 0; view && i < plan->guarded.private_count; i++) {
		if (!path_within(plan->guarded.privates[i].host_path,
				 path_join(pool, git_dir, "logs")))
			continue;
		gitconfig_add(pool, &copy.shown,
			      &(struct gitconfig_entry){
				      .section = "gc", .name = "pruneexpire", .value = "never" });
		break;
	}

	const char *inside =
		is_outer ? file.path
			 : pool_printf(pool, PLAN_GIT_COPIES "/%s.config",
				       plan_digest(pool, &(struct strings){ &file.path, 1 }));
	copy.scratch_path =
		inside[0] ? inside + 1 : inside; /* the scratch tmpfs calls /run "run" */
	plan_add_file(plan, inside, config_text(plan, &copy.shown), FROM_GIT);
	plan_add_guard(plan, (struct guard){ STEP_REDIRECT, file.path, FROM_GIT_CONFIG, inside });

	/* The copy still keeps credentials out of sight, but nothing is carried back from it. */
	if (plan_was_asked_to_keep(plan, is_outer ? path : file.path) ||
	    (is_outer && path_holder(path, &plan->layered)))
		return;
	struct config_copy *copies =
		pool_grow(pool, plan->guarded.copies, plan->guarded.copy_count, sizeof(copy));
	if (!copies)
		return;
	copies[plan->guarded.copy_count++] = copy;
	plan->guarded.copies = copies;
}

struct tree git_view_add_ignores(struct plan *plan, const char *top, const struct gitload *load)
{
	struct pool *pool = &plan->pool;
	struct tree tree = { top, pool_printf(pool, PLAN_GUIDE_FOLDER "/gitignore.%s",
					      plan_digest(pool, &(struct strings){ &top, 1 })) };
	plan_add_file(plan, tree.ignore_path, "", FROM_GIT);

	struct resolved file;
	const char *value = gitconfig_get(&load->config, "core", "excludesfile");
	if (!value || resolve_path(pool, gitload_path(load, top, value), &file) < 0 ||
	    plan_is_hidden(plan, &file))
		return tree;
	AUTO_TEXT struct text text = { 0 };
	if (path_holder(file.path, &load->bounds))
		tree.excludes_file = file.path;
	else if (is_missed(plan, load, &file) &&
		 read_exact(AT_FDCWD, file.path, IGNORES_BYTES_MAX, &text) == 0 &&
		 !same(text_string(&text), plan->personal_ignores))
		git_named_notice(plan, file.path, load->files.items[0]);
	return tree;
}

/* A command may have chosen the file, so it counts only while no cover hides it. */
static bool read_excludes(const struct layout *layout, const char *path, struct text *text)
{
	const struct step *step = layout_step_at(layout, path);
	struct stat st;
	return (step->kind == STEP_SHARE || step->kind == STEP_PROTECT) &&
	       same(step->path, step->source) && stat_exact(AT_FDCWD, path, &st) == 0 &&
	       (st.st_uid == step->uid || (st.st_mode & S_IROTH)) &&
	       read_exact(AT_FDCWD, path, IGNORES_BYTES_MAX, text) == 0;
}

static void add_ignore_line(struct text *text, const char *path)
{
	text_put(text, "/");
	for (; *path; path++) {
		if (strchr("\\*?[ ", *path))
			text_put(text, "\\");
		text_add(text, *path == '\n' || *path == '\r' ? "?" : path, 1);
	}
	text_put(text, "\n");
}

/* Git can neither add nor stash away an untracked file that is covered, so it must not try. */
void plan_write_ignores(const struct plan *plan, const struct layout *layout,
			const struct tree *tree, struct text *text)
{
	AUTO_TEXT struct text own = { 0 };
	bool has_own = tree->excludes_file && read_excludes(layout, tree->excludes_file, &own);
	text_printf(text, "%s\n", has_own ? text_string(&own) : plan->personal_ignores);
	for (size_t i = 0; i < layout->count; i++) {
		const struct step *step = &layout->steps[i];
		bool is_fixed = step_is_cover(step) && !(step->kind == STEP_PIN && step->is_dir);
		const char *below = is_fixed ? path_below(step->source, tree->top) : NULL;
		if (below && below[0] && !path_within(below, ".git"))
			add_ignore_line(text, below);
	}
}

void plan_git_ignores(struct plan *plan)
{
	for (const struct tree *tree = plan->guarded.trees;
	     tree < plan->guarded.trees + plan->guarded.tree_count; tree++) {
		AUTO_TEXT struct text text = { 0 };
		plan_write_ignores(plan, &plan->layout, tree, &text);
		plan_set_file(plan, tree->ignore_path, &text);
	}
}
