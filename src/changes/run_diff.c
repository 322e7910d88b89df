/* `hutch diff` for the last run in a live folder. It is read from the checkpoints, not from the
 * folder. */
#include <unistd.h>

#include "base/console.h"
#include "base/json_output.h"
#include "base/path.h"
#include "changes/runs.h"
#include "changes/show.h"
#include "workspace/git/lines.h"
#include "workspace/git_files.h"

#define IGNORED_NAMED_MAX 20

struct run_diff {
	struct invocation *call;
	const struct patch_style *style;
	struct store *store;
	const struct record *record;
	const char *name, *tag; /* of the snapshot that it starts from; or NULL for a run */
	struct strings paths;
};

static bool is_chosen(const struct run_diff *diff, const struct path_change *change)
{
	return !(change->flags & CHANGE_LEFT_OUT) &&
	       (diff->paths.count == 0 || path_holder(change->path, &diff->paths));
}

static bool is_listed(const struct run_diff *diff, const struct path_change *change)
{
	return is_chosen(diff, change) && !change->git_dir && !path_change_is_folder(change) &&
	       (!(change->flags & CHANGE_IGNORED) || diff->paths.count > 0 ||
		invocation_has(diff->call, "--ignored"));
}

static const char *name_of(const struct run_diff *diff, const struct path_change *change)
{
	return path_below(change->path, diff->store->top) ?: change->path;
}

static bool read_side(const struct run_diff *diff, const struct entry *entry,
		      struct patch_side *side)
{
	side->mode = entry->mode;
	return !entry_has_content(entry) ||
	       store_read(diff->store, entry, PATCH_FILE_BYTES_MAX, &side->text) == 0;
}

static bool read_sides(const struct run_diff *diff, const struct path_change *change,
		       struct patch_sides *sides)
{
	bool has_old = read_side(diff, &change->old, &sides->old);
	return read_side(diff, &change->new, &sides->new) && has_old;
}

static struct patch_size count_lines(const struct run_diff *diff, const struct path_change *change)
{
	AUTO_SIDES struct patch_sides sides = { 0 };
	return read_sides(diff, change, &sides) ? patch_count(&sides)
						: (struct patch_size){ .is_binary = true };
}

static void print_file(const struct run_diff *diff, const struct path_change *change)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_SIDES struct patch_sides sides = { 0 };
	mode_t old = change->old.mode, new = change->new.mode;
	const char *name = name_of(diff, change), *status = patch_status(old, new);
	if (invocation_has(diff->call, "--stat")) {
		console_print("%s", show_stat_line(&pool, status, count_lines(diff, change), name));
		return;
	}
	if (S_ISFIFO(old) || S_ISFIFO(new))
		patch_note(diff->style, false, "%s the FIFO %s", status, name);
	if (same(status, "modified") && ((old ^ new) & ALLPERMS & ~(mode_t)0111))
		patch_note(diff->style, false, "the mode of %s goes from %o to %o", name,
			   old & ALLPERMS, new &ALLPERMS);

	/* git refuses a whole patch for one such path. */
	struct patch_style style = *diff->style;
	style.is_comment = strcasestr(pool_printf(&pool, "/%s/", name), "/.git/") || name[0] == '/';
	if (read_sides(diff, change, &sides))
		patch_print_file("", name, &sides, &style);
	else
		patch_note(&style, true, "%s is %s, and is too large to show, or in no checkpoint",
			   name, status);
}

static const char *read_ref(const struct run_diff *diff, struct pool *pool,
			    const struct entry *entry)
{
	AUTO_TEXT struct text text = { 0 };
	return entry->mode && store_read(diff->store, entry, PATH_MAX, &text) == 0
		       ? gitlines_ref(pool, text_string(&text))
		       : NULL;
}

/* Their content is not shown: config and logs may hold tokens. */
static json_t *describe_git(const struct run_diff *diff, json_int_t *others)
{
	json_t *all = json_array();
	const struct record *record = diff->record;
	for (const struct path_change *change = record->changes;
	     change < record->changes + record->count; change++) {
		if (!change->git_dir || path_change_is_folder(change) || !is_chosen(diff, change))
			continue;
		AUTO_POOL struct pool pool = { 0 };
		enum git_file role = path_change_role(change);
		bool is_ref = role == GIT_FILE_REF;
		if (role == GIT_FILE_OBJECT || role == GIT_FILE_LOG)
			++*others;
		else
			json_array_append_new(
				all,
				json_pack(
					"{so ss so so}", "path",
					json_printable(name_of(diff, change)), "status",
					patch_status(change->old.mode, change->new.mode), "old",
					json_printable(is_ref ? read_ref(diff, &pool, &change->old)
							      : NULL),
					"new",
					json_printable(is_ref ? read_ref(diff, &pool, &change->new)
							      : NULL)));
	}
	return all;
}

static void print_git(const struct run_diff *diff)
{
	json_int_t others = 0;
	json_t *all = describe_git(diff, &others);
	for (size_t i = 0; i < min_u64(json_array_size(all), NAMED_MAX); i++) {
		const json_t *one = json_array_get(all, i);
		const char *old = json_text(one, "old"), *new = json_text(one, "new");
		patch_note(diff->style, false, "%s %s%s%s%s%s", json_text(one, "status"),
			   json_text(one, "path"), old[0] ? ", from " : "", old,
			   new[0] ? ", to " : "", new);
	}
	others += (json_int_t)excess(json_array_size(all), NAMED_MAX);
	if (others > 0)
		patch_note(diff->style, false,
			   "%lld more of git's own files changed, such as objects and logs",
			   others);
	json_decref(all);
}

/* The outermost paths. */
static struct strings list_ignored(const struct run_diff *diff)
{
	struct strings names = { 0 };
	const struct record *record = diff->record;
	for (const struct path_change *change = record->changes;
	     change < record->changes + record->count; change++)
		if ((change->flags & CHANGE_IGNORED) && !change->git_dir &&
		    diff->paths.count == 0 && !invocation_has(diff->call, "--ignored") &&
		    !(names.count > 0 &&
		      path_within(name_of(diff, change), names.items[names.count - 1])))
			strings_add(&diff->call->pool, &names, name_of(diff, change));
	return names;
}

static void print_remarks(const struct run_diff *diff)
{
	struct pool *pool = &diff->call->pool;
	const struct record *record = diff->record;
	if (!diff->tag)
		patch_note(diff->style, false, "what %s did. To take it back: hutch undo",
			   runs_describe(pool, record));
	print_git(diff);

	const struct strings ignored = list_ignored(diff);
	AUTO_TEXT struct text list = { 0 };
	for (size_t i = 0; i < min_u64(ignored.count, IGNORED_NAMED_MAX); i++)
		text_printf(&list, "%s%s", i > 0 ? ", " : "", ignored.items[i]);
	if (ignored.count > IGNORED_NAMED_MAX)
		text_printf(&list, " and %zu more", ignored.count - IGNORED_NAMED_MAX);
	if (ignored.count > 0)
		patch_note(diff->style, false, "ignored by git, and shown only with --ignored: %s",
			   text_string(&list));
	const struct strings left_out = runs_format_left_out(pool, record);
	for (size_t i = 0; diff->paths.count == 0 && i < left_out.count; i++)
		patch_note(diff->style, after_prefix(left_out.items[i], "CHANGED"), "%s",
			   left_out.items[i]);

	for (const struct path_change *change = record->changes;
	     change < record->changes + record->count; change++) {
		if (!path_change_is_folder(change) || change->git_dir ||
		    (change->flags & CHANGE_IGNORED) || !is_chosen(diff, change))
			continue;
		if (change->old.mode && change->new.mode)
			patch_note(diff->style, false, "the mode of %s/ goes from %o to %o",
				   name_of(diff, change), change->old.mode & ALLPERMS,
				   change->new.mode &ALLPERMS);
		else if (change + 1 == record->changes + record->count ||
			 !path_within(change[1].path, change->path))
			patch_note(diff->style, false, "%s the empty folder %s",
				   patch_status(change->old.mode, change->new.mode),
				   name_of(diff, change));
	}
}

static int print_json(const struct run_diff *diff)
{
	const struct record *record = diff->record;
	json_t *changes = json_array(), *left_out = json_array();
	for (const struct path_change *change = record->changes;
	     change < record->changes + record->count; change++) {
		if (is_listed(diff, change))
			json_array_append_new(changes,
					      show_describe(name_of(diff, change), change->old.mode,
							    change->new.mode,
							    count_lines(diff, change)));
		if (change->flags & CHANGE_LEFT_OUT)
			json_array_append_new(left_out, json_printable(name_of(diff, change)));
	}
	const struct strings ignored = list_ignored(diff);
	/* clang-format off */
	json_t *all = json_pack("{si ss? ss* so s{so sI} so s{so} so so}",
		"version", JSON_FORMAT_VERSION,
		"name", diff->name,
		"snapshot", diff->tag,
		"workspace", json_printable(diff->store->top),
		"run", "command", json_printable(record->label), "ended_ms", (json_int_t)(record->time_ns / NS_PER_MS),
		"changes", changes,
		"ignored", "paths", json_printable_list(&ignored),
		"git", describe_git(diff, &(json_int_t){ 0 }),
		"left_out", left_out);
	/* clang-format on */
	if (diff->tag)
		json_object_del(all, "run");
	return json_write(STDOUT_FILENO, all);
}

static int show(struct run_diff *diff, struct error *err)
{
	/* A pager must not keep runs from starting. */
	store_unlock(diff->store);
	const struct record *record = diff->record;
	if (runs_choose(diff->call, record, &diff->paths, err) < 0)
		return err->code;
	if (invocation_has(diff->call, "--json")) {
		int status = print_json(diff);
		return status < 0 ? fail(err, status, "write to standard output") : 0;
	}
	print_remarks(diff);
	for (const struct path_change *change = record->changes;
	     change < record->changes + record->count; change++)
		if (is_listed(diff, change))
			print_file(diff, change);
	return 0;
}

static bool has_changes(const struct record *record)
{
	return record->count > 0;
}

int run_diff_show(struct invocation *call, const struct patch_style *style, int64_t since_ns,
		  struct error *err)
{
	AUTO_WORKSPACE struct workspace workspace = WORKSPACE_CLOSED;
	AUTO_RECORD struct record record = { 0 };
	uint64_t id = 0;
	int status = runs_open(call, &workspace, err)
			     ?: runs_find_last(&workspace, has_changes, &record, &id, err);
	if (status < 0)
		return status == -ENOENT && workspace.survey.store.fd < 0 ? 1 : status;
	if (status > 0 || record.time_ns < since_ns)
		return 1;
	if (id == 0)
		console_say("this run is still in progress, and may change more");

	return show(&(struct run_diff){ call, style, &workspace.survey.store, &record }, err);
}

int run_diff_show_since(struct invocation *call, const struct patch_style *style,
			struct store *store, const struct record *record, const char *name,
			const char *tag, struct error *err)
{
	if (record->count == 0)
		console_say(pool_printf(&call->pool, "nothing has changed since %s@%s", name, tag));
	return show(&(struct run_diff){ call, style, store, record, name, tag }, err);
}
