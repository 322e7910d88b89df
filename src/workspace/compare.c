/* Finds what differs between two manifests. A file that was only touched has not changed. */
#include "base/path.h"
#include "workspace/git/repo.h"
#include "workspace/git_files.h"
#include "workspace/ignores.h"
#include "workspace/record.h"
#include "workspace/tracked.h"

struct comparison {
	struct record *record;
	const struct store *store;
	const struct run *run;
	struct tracked tracked;
	bool has_news;
};

/* One folder on both sides, either of which may be NULL. */
struct pair {
	const struct folder *old, *new;
	const struct ignores *ignores;
	bool is_ignored;
};

static bool list_same(const struct text *a, const struct text *b, size_t hash_size, bool with_trees)
{
	struct gitindex one, other;
	if (gitindex_start(&one, a->data, a->size, hash_size) < 0 ||
	    gitindex_start(&other, b->data, b->size, hash_size) < 0 ||
	    one.entries_left != other.entries_left)
		return false;
	int status;
	while ((status = gitindex_next(&one)) > 0)
		if (gitindex_next(&other) <= 0 || one.mode != other.mode ||
		    one.flags != other.flags || memcmp(one.hash, other.hash, hash_size) != 0 ||
		    !same(one.path, other.path))
			return false;
	if (status != 0 || one.in.left < hash_size || other.in.left < hash_size)
		return false;
	struct cursor trees = gitindex_extension(&one, "TREE"),
		      others = gitindex_extension(&other, "TREE");
	return !with_trees ||
	       (trees.left == others.left && memcmp(trees.at, others.at, trees.left) == 0);
}

bool compare_indexes(const struct text *a, const struct text *b, bool with_trees)
{
	return list_same(a, b, GITINDEX_SHA1_BYTES, with_trees) ||
	       list_same(a, b, GITINDEX_SHA256_BYTES, with_trees);
}

static bool means_the_same(const struct comparison *comparison, const struct path_change *change)
{
	const struct entry *old = &change->old, *new = &change->new;
	if (old->mode != new->mode)
		return false;
	if (!entry_has_content(old) || store_same_content(comparison->store, old, new))
		return true;
	AUTO_TEXT struct text before = { 0 }, after = { 0 };
	return path_change_role(change) == GIT_FILE_INDEX &&
	       store_read(comparison->store, old, GITREPO_INDEX_BYTES_MAX, &before) == 0 &&
	       store_read(comparison->store, new, GITREPO_INDEX_BYTES_MAX, &after) == 0 &&
	       compare_indexes(&before, &after, true);
}

static bool could_be_its_doing(const struct run *run, const char *path, const struct entry *new)
{
	return new->ctime_ns <= run->ended_ns &&
	       (run_can_change(run, path) || run_holder(run, RUN_COPIED, path));
}

/* A socket or a device can't be made again. */
static struct entry entry_to_keep(const struct file *file)
{
	return file && (entry_has_content(&file->entry) || S_ISFIFO(file->entry.mode))
		       ? file->entry
		       : (struct entry){ 0 };
}

static const char *git_dir_of(const struct pair *pair, const char *top)
{
	const struct folder *git = folder_git(pair->old) ?: folder_git(pair->new);

	/* A folder that only looks like one must not keep its files out of the patch. */
	return git && (ends_with(git->path, ".git") || strstr(git->path, ".git/") ||
		       !path_within(git->path, top))
		       ? git->path
		       : NULL;
}

static void compare_file(struct comparison *comparison, const struct pair *pair,
			 const struct file *old, const struct file *new)
{
	if (old && new &&entry_is_same(&old->entry, &new->entry) &&
	    !(old->entry.flags & ENTRY_RACY))
		return;
	const struct folder *folder = pair->new ?: pair->old;
	const struct file_path path = folder_path(folder, (new ?: old)->name);
	struct path_change change = { path.text, git_dir_of(pair, comparison->store->top),
				      entry_to_keep(old), entry_to_keep(new) };

	/* After a run that was cut off, the user may have changed what it had. An undo finds that a
	 * conflict. */
	if (change.old.mode && change.new.ctime_ns > comparison->run->ended_ns &&
	    !means_the_same(comparison, &change))
		change.new = (struct entry){ .mode = change.new.mode };
	if (!could_be_its_doing(comparison->run, path.text, &change.new) ||
	    (!old && run_holder(comparison->run, RUN_LATE, path.text)) ||
	    means_the_same(comparison, &change))
		return;
	if (!change.git_dir &&
	    (pair->is_ignored || ignores_match(pair->ignores, path.text, false)) &&
	    tracked_find(&comparison->tracked, folder, path.text, NULL) == UNTRACKED)
		change.flags |= CHANGE_IGNORED;
	record_add(comparison->record, change);
	comparison->has_news = true;
}

static void compare_files(struct comparison *comparison, const struct pair *pair)
{
	if (pair->old)
		FOR_EACH_FILE (old, pair->old)
			compare_file(comparison, pair, old, folder_file(pair->new, old->name));
	if (pair->new)
		FOR_EACH_FILE (new, pair->new)
			if (!folder_file(pair->old, new->name))
				compare_file(comparison, pair, NULL, new);
}

/* Python adds to __pycache__ whenever it runs. */
static void add_up(const struct folder *folder, struct entry *sum)
{
	sum->size += folder->entry.links;
	if (folder_has(folder, ENTRY_PACKAGE) && !same(folder->name, "__pycache__"))
		sum->content.size += folder->entry.size + folder->entry.links;
	for (size_t i = 0; i < folder->folder_count; i++)
		add_up(folder->folders[i], sum);
}

static struct entry sum_up(const struct folder *folder)
{
	struct entry sum = { .inode = folder ? folder->entry.inode : 0,
			     .mode = folder ? S_IFDIR : 0 };
	if (folder)
		add_up(folder, &sum);
	return sum;
}

/* Builds write to such folders all the time. Only a loss, or a changed package, is worth a record
 * by itself. */
static void leave_out(struct comparison *comparison, const struct pair *pair)
{
	struct path_change change = { (pair->new ?: pair->old)->path, NULL, sum_up(pair->old),
				      sum_up(pair->new), CHANGE_LEFT_OUT };
	if (!run_holder(comparison->run, RUN_WRITABLE, change.path))
		return;
	record_add(comparison->record, change);
	comparison->has_news |= change.new.size < change.old.size ||
				change.new.content.size != change.old.content.size;
}

static void compare_folder(struct comparison *comparison, const struct pair *pair)
{
	struct path_change change = { (pair->new ?: pair->old)->path,
				      git_dir_of(pair, comparison->store->top),
				      pair->old ? pair->old->entry : (struct entry){ 0 },
				      pair->new ? pair->new->entry : (struct entry){ 0 },
				      pair->is_ignored ? CHANGE_IGNORED : 0 };
	if (change.old.mode == change.new.mode ||
	    !could_be_its_doing(comparison->run, change.path, &change.new))
		return;
	record_add(comparison->record, change);
	comparison->has_news = true;
}

static void compare_pair(struct comparison *comparison, struct pair pair);

static void compare_children(struct comparison *comparison, const struct pair *pair,
			     const struct folder *old, const struct folder *new)
{
	bool is_ignored =
		pair->is_ignored || ignores_match(pair->ignores, (new ?: old)->path, true);
	compare_pair(comparison, (struct pair){ old, new, pair->ignores,
						is_ignored && !folder_child(old, ".git") });
}

static void compare_pair(struct comparison *comparison, struct pair pair)
{
	if (folder_has(pair.old, ENTRY_SKIPPED) || folder_has(pair.new, ENTRY_SKIPPED))
		return;
	bool was_bulk = folder_has(pair.old ?: pair.new, ENTRY_BULK);
	if (was_bulk || folder_has(pair.new, ENTRY_BULK)) {
		if (!folder_has((pair.new ?: pair.old)->parent, ENTRY_BULK))
			leave_out(comparison, &pair);
		if (was_bulk)
			return;
	}
	compare_folder(comparison, &pair);
	if (folder_has(pair.old, ENTRY_CLOSED) || folder_has(pair.new, ENTRY_CLOSED))
		return;

	AUTO_IGNORES struct ignores ignores = { 0 };
	if (pair.old) {
		ignores_enter(&ignores, pair.ignores, pair.old, comparison->store);
		pair.ignores = &ignores;
	}
	compare_files(comparison, &pair);
	for (size_t i = 0; pair.old && i < pair.old->folder_count; i++)
		compare_children(comparison, &pair, pair.old->folders[i],
				 folder_child(pair.new, pair.old->folders[i]->name));
	for (size_t i = 0; pair.new &&i < pair.new->folder_count; i++)
		if (!folder_child(pair.old, pair.new->folders[i]->name))
			compare_children(comparison, &pair, NULL, pair.new->folders[i]);
}

void record_compare(struct record *record, const struct store *store, const struct run *run,
		    const struct manifest *before, const struct manifest *after)
{
	struct comparison comparison = { record, store, run };
	for (const struct manifest_root *root = before->roots; root; root = root->next) {
		const struct folder *top = manifest_folder(after, root->top->path);
		if (root->flags == ROOT_PROJECT && top && top->root->flags == ROOT_PROJECT)
			compare_pair(&comparison, (struct pair){ root->top, top });
	}
	record->pool.failed |= comparison.tracked.pool.failed;
	tracked_free(&comparison.tracked);
	if (!comparison.has_news)
		record->count = 0;
}
