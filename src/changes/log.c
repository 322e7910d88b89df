/*
 * Shows what apply brings by way of git: each ref, each new commit with its patch, and what is
 * staged. None of it is a change to the working tree, so the patches are comments.
 */
#include "base/lists.h"
#include "changes/objects.h"
#include "changes/show.h"

#define SHORT_HASH "%.12s"
#define NOT_ALL                                                                                    \
	"is NOT SHOWN in full: part of it is too large, can't be read, or is borrowed from another repository"

struct log {
	struct review *review;
	struct patch_style style;
	bool is_brief;
	json_t *printed; /* commits */
};

/* Such as a dependency that a build has cloned. It is summed up with the files around it. */
static bool is_ignored(struct objects *objects)
{
	const struct change *git_dir = objects ? objects->git_dir : NULL;
	return git_dir && !git_dir->host.st_mode && git_dir->parent && git_dir->parent->ignored;
}

/* A submodule is shown as a file of one line. */
static bool read_delta(struct objects *objects, const struct delta *delta,
		       struct patch_sides *sides)
{
	sides->old.mode = delta->old.mode == GITINDEX_MODE_SUBMODULE ? object_file_mode(S_IFREG)
								     : delta->old.mode;
	sides->new.mode = delta->new.mode == GITINDEX_MODE_SUBMODULE ? object_file_mode(S_IFREG)
								     : delta->new.mode;
	return objects_read_entry(objects, &delta->old, &sides->old.text) &&
	       objects_read_entry(objects, &delta->new, &sides->new.text);
}

static bool is_same_side(const struct patch_side *one, const struct patch_side *other)
{
	return !((one->mode ^ other->mode) & (S_IFMT | S_IXUSR)) &&
	       same_text(&one->text, &other->text);
}

/* Whether the working tree's patch shows just this, as it does after most commits. */
static bool is_shown_below(struct review *review, const char *path, const struct patch_sides *sides)
{
	const char *below = after_prefix(path, review->prefix);
	const struct change *change = below ? review_find(review, 0, below) : NULL;
	AUTO_SIDES struct patch_sides own = { 0 };
	return change && show_is_listed(change) && show_read_sides(review, change, &own) &&
	       is_same_side(&sides->old, &own.old) && is_same_side(&sides->new, &own.new);
}

static void print_files(const struct log *log, struct objects *objects, struct deltas deltas)
{
	if (deltas.is_partial)
		patch_note(&log->style, true, "    this " NOT_ALL);
	for (const struct delta *delta = deltas.items; delta < deltas.items + deltas.count;
	     delta++) {
		AUTO_POOL struct pool pool = { 0 };
		AUTO_SIDES struct patch_sides sides = { 0 };
		const char *status = patch_status(delta->old.mode, delta->new.mode);
		if (!read_delta(objects, delta, &sides))
			patch_note(&log->style, true, "    %s is %s, and " NOT_ALL, delta->path,
				   status);
		else if (log->is_brief)
			patch_note(&log->style, false, "    %s",
				   show_stat_line(&pool, status, patch_count(&sides), delta->path));
		else if (is_shown_below(log->review, delta->path, &sides))
			patch_note(&log->style, false, "    %s is %s, as in the patch below",
				   delta->path, status);
		else
			patch_print_file("", delta->path, &sides, &log->style);
	}
}

/* Sets "files" and "complete" in `object`, and returns that. */
static json_t *describe_files(json_t *object, struct objects *objects, struct deltas deltas)
{
	json_t *files = json_array();
	for (const struct delta *delta = deltas.items; delta < deltas.items + deltas.count;
	     delta++) {
		AUTO_SIDES struct patch_sides sides = { 0 };
		bool is_read = read_delta(objects, delta, &sides);
		deltas.is_partial |= !is_read;
		json_array_append_new(
			files, show_describe(delta->path, delta->old.mode, delta->new.mode,
					     is_read ? patch_count(&sides)
						     : (struct patch_size){ .is_binary = true }));
	}
	json_object_update_new(
		object, json_pack("{so sb}", "files", files, "complete", !deltas.is_partial));
	return object;
}

/* Returns its changes against its first parent. */
static struct deltas read_commit(struct objects *objects, struct pool *pool, const char *hash,
				 struct commit *commit)
{
	bool is_read = objects_read_commit(objects, pool, hash, commit, NULL);
	if (!is_read)
		*commit = (struct commit){ .author = "", .subject = "", .body = "" };
	if (!is_read || is_ignored(objects))
		return (struct deltas){ .is_partial = true };
	return objects_compare(objects, pool, strings_first(&commit->parents), hash);
}

/* What the patches of its commits leave unreported, as after a reset, or for a tag of a blob. */
static struct deltas compare_ref(struct objects *objects, struct pool *pool,
				 const struct ref_update *ref, struct text *tags)
{
	if (!objects || is_ignored(objects))
		return (struct deltas){ .is_partial = true };
	AUTO_OBJECT struct object tip = objects_peel(objects, ref->new, tags);
	const char *old = ref->old && !after_prefix(ref->old, "ref: ") ? ref->old : NULL;
	bool is_moved = old && !ref->is_fast_forward && same(ref->name, ref->arrives_as) &&
			!same(ref->name, "refs/stash");
	struct deltas deltas = { 0 };
	if (ref->is_partial && !old)
		old = refs_read_head(objects->review, objects->git_dir, review_read_host);
	if (tip.type && (is_moved || (ref->is_partial && old) || tip.type != OBJECT_COMMIT))
		deltas = objects_compare(objects, pool, old, ref->new);
	deltas.is_partial |= ref->is_partial;

	return deltas;
}

/* What the sandbox has done to an index, less what the user had. */
struct staged {
	struct deltas deltas;
	struct strings skipped; /* files that `git status` will no longer look at */
};

static bool is_skipped(const struct index_entry *entry)
{
	return entry && (entry->flags & (INDEX_ASSUME_UNCHANGED | INDEX_SKIP_WORKTREE));
}

/* Returns whether there is anything to show. */
static bool compare_staged(struct review *review, struct pool *pool, const struct change *index,
			   struct staged *staged)
{
	const struct change *git_dir = index->git_dir;
	if (!git_dir || !change_counts(index) || !S_ISREG(index->own.st_mode) ||
	    !same(change_in_git_dir(index), "index") || is_ignored(objects_open(review, git_dir)))
		return false;
	const struct index *own = objects_own_index(review, pool, git_dir);
	const struct index *host = objects_host_index(review, pool, git_dir);
	struct deltas all =
		objects_compare_index(objects_open(review, git_dir), pool,
				      refs_read_head(review, git_dir, review_read_view), own);
	*staged = (struct staged){ { .items = all.items, .is_partial = all.is_partial } };
	for (size_t i = 0; i < all.count; i++)
		if (!git_entry_is_same(all.items[i].new, index_get(host, all.items[i].path)))
			staged->deltas.items[staged->deltas.count++] = all.items[i];
	for (size_t i = 0; own && i < own->count; i++) {
		const struct index_entry *entry = &own->entries[i];
		if (is_skipped(entry) && !is_skipped(index_find(host, entry->path)))
			strings_add(pool, &staged->skipped, entry->path);
	}
	return staged->deltas.count > 0 || all.is_partial || staged->skipped.count > 0;
}

static void print_message(const struct log *log, const char *message)
{
	for (int size; !log->is_brief && message[0]; message += size + (message[size] != '\0')) {
		size = (int)strcspn(message, "\n");
		patch_note(&log->style, false, "    | %.*s", size, message);
	}
}

static void print_commit(const struct log *log, struct objects *objects, const char *hash)
{
	AUTO_POOL struct pool pool = { 0 };
	records_set(&pool, log->printed, hash, "");
	struct commit commit;
	struct deltas deltas = read_commit(objects, &pool, hash, &commit);
	patch_note(&log->style, false, "  commit " SHORT_HASH " %s", hash, commit.subject);
	if (!log->is_brief)
		patch_note(&log->style, false, "    by %s", commit.author);
	print_message(log, commit.body);
	print_files(log, objects, deltas);
}

static void print_move(const struct log *log, const struct ref_update *ref)
{
	const char *where = review_name(log->review, ref->git_dir), *old = ref->old ?: "new";
	if (!ref->new)
		patch_note(&log->style, true, "%s in %s is deleted; it was " SHORT_HASH, ref->name,
			   where, old);
	else if (after_prefix(ref->new, "ref: "))
		patch_note(&log->style, false, "%s in %s leads to %s", ref->name, where,
			   ref->new + strlen("ref: "));
	else
		patch_note(&log->style, false, "%s in %s: " SHORT_HASH " -> " SHORT_HASH, ref->name,
			   where, after_prefix(old, "ref: ") ? "a branch" : old, ref->new);
}

static void print_ref(const struct log *log, const struct ref_update *ref)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text tags = { 0 };
	struct objects *objects = objects_open(log->review, ref->git_dir);
	struct deltas deltas = compare_ref(objects, &pool, ref, &tags);
	print_move(log, ref);
	if (is_ignored(objects))
		return;
	print_message(log, text_string(&tags));
	size_t repeated = 0;
	for (size_t i = 0; i < ref->commits.count; i++)
		if (records_get(log->printed, ref->commits.items[i]))
			repeated++;
		else
			print_commit(log, objects, ref->commits.items[i]);
	if (repeated > 0)
		patch_note(&log->style, false, "  with %zu of the commits above", repeated);
	if (deltas.count > 0)
		patch_note(&log->style, false, "  in all, %s changes so:", ref->name);
	print_files(log, objects, deltas);
}

void log_print(struct review *review, const struct patch_style *style, bool is_brief)
{
	struct log log = { review, *style, is_brief, json_object() };
	log.style.is_comment = true;
	for (size_t i = 0; i < review->ref_count; i++)
		print_ref(&log, &review->refs[i]);
	json_decref(log.printed);
	const struct change *index;
	FOR_EACH_CHANGE (index, review) {
		AUTO_POOL struct pool pool = { 0 };
		struct staged staged;
		if (!compare_staged(review, &pool, index, &staged))
			continue;
		patch_note(style, false, "staged in %s:", review_name(review, index->git_dir));
		print_files(&log, objects_open(review, index->git_dir), staged.deltas);
		for (size_t i = 0; i < staged.skipped.count; i++)
			patch_note(style, true, "    CHECK: git status will skip %s",
				   staged.skipped.items[i]);
	}
}

static json_t *describe_commit(struct objects *objects, const char *hash)
{
	AUTO_POOL struct pool pool = { 0 };
	struct commit commit;
	struct deltas deltas = read_commit(objects, &pool, hash, &commit);
	return describe_files(json_pack("{ss so so}", "id", hash, "subject",
					json_printable(commit.subject), "author",
					json_printable(commit.author)),
			      objects, deltas);
}

json_t *log_describe_refs(struct review *review)
{
	json_t *refs = json_array();
	for (const struct ref_update *ref = review->refs; ref < review->refs + review->ref_count;
	     ref++) {
		AUTO_POOL struct pool pool = { 0 };
		struct objects *objects = objects_open(review, ref->git_dir);
		json_t *commits = json_array();
		for (size_t i = 0; i < ref->commits.count; i++)
			json_array_append_new(commits,
					      describe_commit(objects, ref->commits.items[i]));
		/* clang-format off */
		json_t *described = json_pack("{so so so so so so}",
			"repository", json_printable(review_name(review, ref->git_dir)),
			"name", json_printable(ref->name),
			"old", json_printable(ref->old), "new", json_printable(ref->new),
			"arrives_as", json_printable(ref->arrives_as),
			"commits", commits);
		/* clang-format on */
		json_array_append_new(refs, describe_files(described, objects,
							   compare_ref(objects, &pool, ref, NULL)));
	}
	return refs;
}

json_t *log_describe_staged(struct review *review)
{
	json_t *all = json_array();
	const struct change *index;
	FOR_EACH_CHANGE (index, review) {
		AUTO_POOL struct pool pool = { 0 };
		struct staged staged;
		if (!compare_staged(review, &pool, index, &staged))
			continue;
		json_t *skipped = json_array();
		for (size_t i = 0; i < staged.skipped.count; i++)
			json_array_append_new(skipped, json_printable(staged.skipped.items[i]));
		json_t *described = json_pack("{so so}", "repository",
					      json_printable(review_name(review, index->git_dir)),
					      "skipped", skipped);
		json_array_append_new(all, describe_files(described,
							  objects_open(review, index->git_dir),
							  staged.deltas));
	}
	return all;
}
