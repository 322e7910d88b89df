/*
 * What has one DEST is put together, in order: settings are merged, and texts joined. Settings in a
 * kept folder are merged into the program's own file, so that it can still save its answers there.
 */
#include "plan/inherit/inherit.h"

#include <fnmatch.h>
#include <unistd.h>

#include "base/random.h"
#include "base/records.h"
#include "base/tree.h"
#include "plan/inherit/source.h"
#include "plan/inherit/syntax.h"
#include "plan/inherit/tree.h"
#include "plan/kept_layers.h"
#include "plan/left_out.h"
#include "plan/parts.h"
#include "policy/inherit.h"
#include "policy/options.h"
#include "workspace/rules.h"

#define GUIDE PLAN_GUIDE_FOLDER "/README"
#define TEXT_BYTES_MAX MIB
#define DRAFT_NAME_BYTES 8

#define AUTO_SETTINGS __attribute__((cleanup(json_decrefp)))

/* Their paths are clean. A pattern's `dest` is the folder for its matches. */
struct inherits {
	struct inherit *items;
	size_t count;
};

const char *plan_inherit_path(struct plan *plan, const char *typed)
{
	return path_clean(&plan->pool,
			  path_join(&plan->pool, plan->home, after_prefix(typed, "~/") ?: typed));
}

static struct inherits list_inherits(struct plan *plan)
{
	struct inherits all = { 0 };
	const struct setting_list *settings = &plan->policy->settings;
	for (size_t i = 0; i < settings->count; i++) {
		struct inherit one, *items;
		if (!same(settings->items[i].option->name, "inherit") ||
		    inherit_parse(&plan->pool, settings->items[i].value, &one,
				  &(struct error){ 0 }) < 0 ||
		    !(items = pool_grow(&plan->pool, all.items, all.count, sizeof(one))))
			continue;
		const char *moved = settings->items[i].source == SETTING_FROM_PROFILE
					    ? inherit_moved_path(&plan->pool, one.source)
					    : NULL;
		bool has_no_folder = one.is_pattern && same(one.source, one.dest);
		one.is_moved = moved;
		one.is_typed = settings->items[i].source == SETTING_FROM_FLAG;
		one.source = plan_inherit_path(plan, moved ?: one.source);
		one.dest = plan_inherit_path(plan, one.dest);
		one.dest = has_no_folder ? path_parent(&plan->pool, one.dest) : one.dest;
		items[all.count++] = one;
		all.items = items;
	}
	return all;
}

/* Those for one place. */
static struct inherits select_at(struct plan *plan, struct inherits all, const char *dest)
{
	struct inherits some = { pool_alloc(&plan->pool, all.count * sizeof(*all.items) + 1) };
	for (size_t i = 0; some.items && i < all.count; i++)
		if (!all.items[i].is_pattern && same(all.items[i].dest, dest))
			some.items[some.count++] = all.items[i];
	return some;
}

bool plan_inherits_at(struct plan *plan, const char *dest)
{
	return select_at(plan, list_inherits(plan), dest).count > 0;
}

/* The text of a --file at that place, or NULL. */
static const char *given_text(struct plan *plan, const char *dest)
{
	const struct strings *files = &plan->policy->files;
	for (size_t i = files->count; i-- > 0;) {
		size_t size = strcspn(files->items[i], "=");
		if (same(plan_inherit_path(plan, pool_copy(&plan->pool, files->items[i], size)),
			 dest))
			return files->items[i] + size + 1;
	}
	return NULL;
}

/* The user's file is a convenience. The system's may be a policy, which must not be dropped. */
static int pass_over(struct plan *plan, const struct inherit *part, struct error *err)
{
	const char *path = part->source;
	if (!part->is_moved && !path_within(path, plan->host.real_home))
		return error_prefix(err, "--inherit %s", path);
	plan_notice(plan, "%s is left out: %s", path, err->text);
	return 0;
}

static bool find_source(struct plan *plan, const struct inherit *part, struct resolved *source)
{
	size_t notice_count = plan->notices.count;
	if (inherit_find(plan, part->source, source))
		return true;
	struct resolved any;
	if (!part->is_typed || plan->notices.count > notice_count)
		return false;
	int status = resolve_path(&plan->pool, part->source, &any);
	if (status < 0)
		plan_notice(plan, "--inherit %s brings nothing: %s", part->source,
			    error_reason(status));
	else if (rules_secret(any.path + 1).traits & RULE_SECRET)
		plan_notice(plan, "--inherit %s brings nothing: all of it is secret", part->source);
	return false;
}

/* Returns 1 if there is such a file. */
static int read_source(struct plan *plan, const struct inherit *part, size_t limit,
		       struct text *text, struct error *err)
{
	struct resolved source;
	const char *path = part->source;
	if (!find_source(plan, part, &source))
		return 0;
	int status = pool_note(&plan->pool, read_exact(AT_FDCWD, source.path, limit, text), path);
	if (status == 0 || status == -EACCES) /* the program can't read that outside either */
		return status == 0;
	fail(err, status, "read it");
	return pass_over(plan, part, err);
}

/* A command that a sandbox could have written there would choose what is shared. */
static bool is_users_own(struct plan *plan, const char *path)
{
	struct resolved file;
	struct strings suspects = plan_suspect_folders(&plan->pool, plan);
	return resolve_path(&plan->pool, path, &file) == 0 && !path_holder(file.path, &suspects);
}

/* `commands` is NULL once the plan is made. */
static void filter_settings(struct plan *plan, const struct inherit *part, json_t *found,
			    struct strings *commands)
{
	struct settings_filter in = { &plan->pool, part->keys };
	if (plan->workspace)
		strings_add(in.pool, &in.projects, plan->workspace);
	settings_filter(&in, found);
	if (!found || !commands)
		return;
	left_out_keys(plan, part->source, &in.left_out);
	for (size_t i = 0; part->is_typed && i < in.keys.count; i++)
		if (!strings_have(&in.used_keys, in.keys.items[i]))
			plan_notice(plan, "--inherit %s: it has nothing that %s names",
				    part->source, in.keys.items[i]);
	if (in.commands.count > 0 && is_users_own(plan, part->source))
		for (size_t i = 0; i < in.commands.count; i++)
			strings_add(in.pool, commands, in.commands.items[i]);
}

/* Returns how many of the host's files went into `settings`. */
static int gather_settings(struct plan *plan, struct inherits parts, json_t *settings,
			   struct strings *commands, struct error *err)
{
	int count = 0;
	const char *dest = parts.items[0].dest;
	enum settings_format format = settings_format_of(dest);
	AUTO_SETTINGS json_t *given = settings_parse(format, given_text(plan, dest) ?: "", err);
	if (!given)
		return error_prefix(err, "--file %s", dest);
	settings_merge(&plan->pool, settings, given);
	for (const struct inherit *part = parts.items; part < parts.items + parts.count; part++) {
		AUTO_TEXT struct text text = { 0 };
		int status = read_source(plan, part, SETTINGS_BYTES_MAX, &text, err);
		AUTO_SETTINGS json_t *found =
			status > 0 ? settings_parse(format, text_string(&text), err) : NULL;
		if (status < 0 || (status > 0 && !found && pass_over(plan, part, err) < 0))
			return err->code;
		filter_settings(plan, part, found, commands);
		settings_merge(&plan->pool, settings, found);
		count += found != NULL;
	}
	return count;
}

static int add_settings(struct plan *plan, struct inherits parts, struct strings *commands,
			struct error *err)
{
	AUTO_TEXT struct text text = { 0 };
	AUTO_SETTINGS json_t *settings = json_object();
	const char *dest = parts.items[0].dest;
	int count = gather_settings(plan, parts, settings, commands, err);
	if (count < 0)
		return count;
	settings_write(settings_format_of(dest), settings, &text);
	const char *content = count > 0 ? pool_text(&plan->pool, &text) : given_text(plan, dest);
	if (content)
		plan_add_file(plan, dest, content, FROM_INHERIT);
	return 0;
}

/* The joined text lies over what a kept folder has there, and so begins with that. */
static int add_text(struct plan *plan, struct inherits parts, struct error *err)
{
	AUTO_TEXT struct text text = { 0 };
	const char *dest = parts.items[0].dest;
	const struct step *outer = layout_step_at(&plan->layout, dest);
	const struct strings kept = outer && outer->kind == STEP_KEPT
					    ? kept_layers_find(&plan->pool, plan, outer, dest)
					    : (struct strings){ 0 };
	if (kept.count > 0)
		read_exact(AT_FDCWD, kept.items[0], TEXT_BYTES_MAX, &text);
	text_put(&text, given_text(plan, dest) ?: "");
	for (const struct inherit *part = parts.items; part < parts.items + parts.count; part++) {
		AUTO_TEXT struct text more = { 0 };
		int status = same(part->source, GUIDE)
				     ? 0
				     : read_source(plan, part, TEXT_BYTES_MAX, &more, err);
		if (status < 0)
			return status;
		const char *own =
			after_prefix(text_string(&more), "\xef\xbb\xbf") ?: text_string(&more);
		if (status == 0)
			continue;
		text_put(&text, text.size > 0 ? "\n" : "");
		if (inherit_blank(part->source, own, &text))
			plan_notice(plan, "%s is shown without its tokens", part->source);
	}
	plan_add_file(plan, dest, pool_text(&plan->pool, &text), FROM_INHERIT);
	return 0;
}

static int add_parts(struct plan *plan, struct inherits parts, struct strings *commands,
		     struct error *err)
{
	const struct inherit *first = parts.items;
	struct resolved source;
	if (settings_format_of(first->dest) != SETTINGS_NONE)
		return add_settings(plan, parts, commands, err);
	if (first->keys.count > 0 || settings_format_of(first->source) != SETTINGS_NONE)
		return refuse(
			err,
			"--inherit %s: keys and secrets can be left out only where DEST ends in .json or .toml",
			first->source);
	if (parts.count > 1 || same(first->source, GUIDE) || given_text(plan, first->dest))
		return add_text(plan, parts, err);

	/* A package manager's settings have come already, with the logins that are lent. */
	bool is_there =
		same(first->source, first->dest) &&
		layout_step_at(&plan->layout, first->dest)->origin.kind == ORIGIN_TOOL_SETTINGS;
	if (!is_there && find_source(plan, first, &source))
		inherit_share(plan, &source, first->dest);
	return 0;
}

static int add_matches(struct plan *plan, const struct inherit *pattern, struct strings *commands,
		       struct error *err)
{
	struct pool *pool = &plan->pool;
	struct strings names = { 0 };
	const char *folder = path_parent(pool, pattern->source);
	AUTO_CLOSE int fd =
		pool_note(pool, open_trusted(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY), folder);
	if (fd >= 0)
		pool_note(pool, tree_list(pool, fd, &names), folder);
	bool has_match = false;
	for (size_t i = 0; i < names.count; i++) {
		const char *name = names.items[i];
		struct inherit one = { path_join(pool, folder, name),
				       path_join(pool, pattern->dest, name),
				       .is_moved = pattern->is_moved };
		if (settings_format_of(name) != SETTINGS_NONE)
			one.keys = pattern->keys;
		if (fnmatch(path_name(pattern->source), name, FNM_PERIOD) != 0 ||
		    inherit_is_record(folder, name))
			continue;
		has_match = true;
		if (add_parts(plan, (struct inherits){ &one, 1 }, commands, err) < 0)
			return err->code;
	}
	if (pattern->is_typed && !has_match)
		plan_notice(plan, "--inherit %s brings nothing: it matches no settings",
			    pattern->source);
	return 0;
}

/* The kept folder in which the settings at `dest` are merged, or NULL. */
static const struct step *find_kept(const struct plan *plan, const char *dest)
{
	const struct step *step = layout_step_at(&plan->layout, dest);
	return step && step->kind == STEP_KEPT && settings_format_of(dest) != SETTINGS_NONE ? step
											    : NULL;
}

int plan_inherit(struct plan *plan, struct error *err)
{
	struct inherits all = list_inherits(plan);
	struct strings done = { 0 }, commands = { 0 };
	for (const struct inherit *one = all.items; one < all.items + all.count; one++) {
		struct inherits parts = select_at(plan, all, one->dest);
		int status = one->is_pattern ? add_matches(plan, one, &commands, err) : 0;
		if (parts.count > 0 && !one->is_pattern &&
		    strings_add_new(&plan->pool, &done, one->dest)) {
			/* Those for a kept folder are merged later, when nothing more can be
			 * shared. */
			AUTO_SETTINGS json_t *unused = json_object();
			status = find_kept(plan, one->dest)
					 ? gather_settings(plan, parts, unused, &commands, err)
					 : add_parts(plan, parts, &commands, err);
		}
		if (status < 0)
			return status;
	}
	for (size_t i = 0; i < commands.count; i++)
		inherit_share_programs(plan, commands.items[i]);
	return 0;
}

void plan_inherit_guide(struct plan *plan, const char *guide)
{
	struct inherits all = list_inherits(plan);
	for (const struct inherit *one = all.items; one < all.items + all.count; one++) {
		const struct step *step =
			same(one->source, GUIDE) ? layout_step_at(&plan->layout, one->dest) : NULL;
		if (!step || step->kind != STEP_FILE)
			continue;
		AUTO_TEXT struct text text = { 0 };
		text_printf(&text,
			    "%s%s# Your sandbox\n\n%s\nThat was so at the start. " GUIDE
			    " is kept up to date.\n",
			    step->text, step->text[0] ? "\n" : "", guide);
		plan_set_file(plan, one->dest, &text);
	}
}

/* Another run's program may be reading it. Folders on the way are made. */
static int replace_file(struct plan *plan, int folder_fd, const char *path, const struct text *text)
{
	const struct identity *identity = &plan->identity;
	const char *name = pool_copy(&plan->pool, path, strcspn(path, "/"));
	const char *rest = after_prefix(path + strlen(name), "/");
	if (rest) {
		if (mkdirat(folder_fd, name, 0700) == 0 && identity->by_root &&
		    fchownat(folder_fd, name, identity->host_uid, identity->host_gid,
			     AT_SYMLINK_NOFOLLOW) < 0)
			return -errno;
		AUTO_CLOSE int inner_fd = open_exact(folder_fd, name, O_PATH | O_DIRECTORY);
		return inner_fd < 0 ? inner_fd : replace_file(plan, inner_fd, rest, text);
	}
	const char *draft =
		pool_printf(&plan->pool, ".hutch-%s", random_hex(&plan->pool, DRAFT_NAME_BYTES));
	AUTO_CLOSE int fd = create_exact(folder_fd, draft, O_WRONLY | O_EXCL, 0600);
	int status = fd < 0 ? fd : write_all(fd, text->data, text->size);
	if (status == 0 &&
	    ((identity->by_root && fchown(fd, identity->host_uid, identity->host_gid) < 0) ||
	     renameat(folder_fd, draft, folder_fd, name) < 0))
		status = -errno;
	if (status < 0)
		unlinkat(folder_fd, draft, 0);
	return status;
}

/* Else a command could keep the settings out of its next run by spoiling the file. */
static json_t *load_own(struct plan *plan, int kept_fd, const char *name, const char *dest)
{
	AUTO_TEXT struct text text = { 0 };
	int status =
		pool_note(&plan->pool, read_exact(kept_fd, name, SETTINGS_BYTES_MAX, &text), dest);
	json_t *own = status == 0 ? settings_parse(settings_format_of(name), text_string(&text),
						   &(struct error){ 0 })
				  : NULL;
	if (own || status == -ENOENT || plan->pool.transient_error)
		return own ?: json_object();
	AUTO_CLOSE int fd = tree_open_parent(kept_fd, name, O_PATH);
	const char *aside = pool_printf(&plan->pool, "%s.displaced-%s", path_name(name),
					random_hex(&plan->pool, DRAFT_NAME_BYTES));
	if (renameat(fd, path_name(name), fd, aside) == 0)
		plan_notice(plan, "the sandbox's own %s can't be read, and is now named %s", dest,
			    aside);
	return json_object();
}

static int merge_file(struct plan *plan, struct inherits parts, int kept_fd, const char *name,
		      json_t *merged, struct error *err)
{
	AUTO_TEXT struct text text = { 0 }, record = { 0 };
	AUTO_SETTINGS json_t *now = json_object();
	if (gather_settings(plan, parts, now, NULL, err) < 0)
		return err->code;
	AUTO_SETTINGS json_t *before = json_loads(records_get(merged, name) ?: "{}", 0, NULL);
	if (json_object_size(now) + json_object_size(before) == 0)
		return 0;

	AUTO_SETTINGS json_t *found = load_own(plan, kept_fd, name, parts.items[0].dest);
	AUTO_SETTINGS json_t *own = json_deep_copy(found);
	settings_unmerge(own, before);
	settings_merge(&plan->pool, own, now);
	settings_write(settings_format_of(name), own, &text);
	settings_write(SETTINGS_JSON, now, &record);
	records_set(&plan->pool, merged, name, text_string(&record));
	plan->pool.failed |= text.failed || record.failed;
	if (pool_check(&plan->pool, err) < 0)
		return err->code;
	int status = json_equal(own, found) ? 0 : replace_file(plan, kept_fd, name, &text);
	return status < 0 ? fail(err, status, "write the sandbox's own %s", parts.items[0].dest)
			  : 0;
}

int plan_inherit_into_kept(struct plan *plan, const struct step *kept, int kept_fd, json_t *merged,
			   struct error *err)
{
	struct inherits all = list_inherits(plan);
	struct strings done = { 0 };
	for (const struct inherit *one = all.items; one < all.items + all.count; one++) {
		struct inherits parts = select_at(plan, all, one->dest);
		const struct step *holder = find_kept(plan, one->dest);
		if (parts.count > 0 && holder && holder == kept &&
		    strings_add_new(&plan->pool, &done, one->dest) &&
		    merge_file(plan, parts, kept_fd, path_below(one->dest, kept->path), merged,
			       err) < 0)
			return err->code;
	}
	return 0;
}
