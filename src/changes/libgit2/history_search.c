/* The objects are hostile: libgit2 checks each against its hash, and every search has a bound. */
#include "changes/libgit2/history_search.h"

#include <unistd.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/lists.h"
#include "base/program.h"
#include "changes/libgit2/confine.h"
#include "workspace/git/lines.h"
#include "workspace/history.h"

#define SEARCH_MS 1500
#define DEADLINE_SECONDS 5

#define VERSIONS_MAX 12 /* of one path, that a merge may have been made of */

struct wanted {
	const char *path;
	bool is_link, is_program, is_conflict, is_sought, is_found;
	git_oid id;
	git_oid versions[VERSIONS_MAX];
	size_t version_count;
};

struct search {
	struct pool pool;
	git_repository *repository;
	struct wanted *wanted;
	size_t count, sought_count;
	struct strings queue;
	json_t *seen;
};

static void enqueue(struct search *search, const char *hash)
{
	if (json_object_get(search->seen, hash))
		return;
	json_object_set_new(search->seen, hash, json_true());
	strings_add(&search->pool, &search->queue, pool_string(&search->pool, hash));
}

static void note_version(struct wanted *wanted, const git_oid *id)
{
	for (size_t i = 0; i < wanted->version_count; i++)
		if (git_oid_equal(&wanted->versions[i], id))
			return;
	if (wanted->version_count < VERSIONS_MAX)
		wanted->versions[wanted->version_count++] = *id;
}

static void search_tree(struct search *search, const git_tree *tree)
{
	for (struct wanted *wanted = search->wanted; wanted < search->wanted + search->count;
	     wanted++) {
		git_tree_entry *entry = NULL;
		if (!wanted->is_sought || git_tree_entry_bypath(&entry, tree, wanted->path) < 0)
			continue;
		if (git_tree_entry_type(entry) == GIT_OBJECT_BLOB &&
		    (git_tree_entry_filemode(entry) == GIT_FILEMODE_LINK) == wanted->is_link &&
		    (!wanted->is_program ||
		     git_tree_entry_filemode(entry) == GIT_FILEMODE_BLOB_EXECUTABLE)) {
			note_version(wanted, git_tree_entry_id(entry));
			wanted->is_found = git_oid_equal(git_tree_entry_id(entry), &wanted->id);
			wanted->is_sought = !wanted->is_found;
			search->sought_count -= wanted->is_found;
		}
		git_tree_entry_free(entry);
	}
}

static void visit(struct search *search, const char *hash)
{
	git_oid id;
	git_object *object = NULL;
	git_tree *tree = NULL;
	if (git_oid_fromstr(&id, hash) < 0 ||
	    git_object_lookup(&object, search->repository, &id, GIT_OBJECT_ANY) < 0)
		return;
	if (git_object_type(object) == GIT_OBJECT_TAG)
		enqueue(search, git_oid_tostr_s(git_tag_target_id((git_tag *)object)));
	if (git_object_type(object) == GIT_OBJECT_COMMIT) {
		const git_commit *commit = (git_commit *)object;
		for (unsigned i = 0; i < git_commit_parentcount(commit); i++)
			enqueue(search, git_oid_tostr_s(git_commit_parent_id(commit, i)));
		if (git_commit_tree(&tree, commit) == 0)
			search_tree(search, tree);
	}
	git_tree_free(tree);
	git_object_free(object);
}

static bool merges_into(const git_merge_file_input *base, const git_merge_file_input *ours,
			const git_merge_file_input *theirs, const struct wanted *wanted)
{
	static const uint32_t STYLES[] = { GIT_MERGE_FILE_STYLE_MERGE, GIT_MERGE_FILE_STYLE_DIFF3,
					   GIT_MERGE_FILE_STYLE_ZDIFF3 };
	bool is_it = false;
	for (size_t i = 0; !is_it && i < (wanted->is_conflict ? COUNT_OF(STYLES) : 1); i++) {
		const git_merge_file_options options = { GIT_MERGE_FILE_OPTIONS_VERSION, "x", "x",
							 "x", .flags = STYLES[i] };
		git_merge_file_result merged = { 0 };
		AUTO_TEXT struct text text = { 0 };
		git_oid id;
		is_it = git_merge_file(&merged, base, ours, theirs, &options) == 0 &&
			gitlines_strip_labels(merged.ptr ?: "", merged.len, &text) ==
				wanted->is_conflict &&
			git_odb_hash(&id, text_string(&text), text.size, GIT_OBJECT_BLOB) == 0 &&
			git_oid_equal(&id, &wanted->id);
		git_merge_file_result_free(&merged);
	}
	return is_it;
}

/* When both sides of a merge have changed a file, it holds nothing but their lines, and git's
 * markers. */
static bool is_merge(const struct search *search, const struct wanted *wanted)
{
	git_blob *blobs[VERSIONS_MAX] = { 0 };
	git_merge_file_input inputs[VERSIONS_MAX];
	size_t count = 0;
	for (size_t i = 0; i < wanted->version_count; i++) {
		if (git_blob_lookup(&blobs[i], search->repository, &wanted->versions[i]) == 0)
			inputs[count++] =
				(git_merge_file_input){ GIT_MERGE_FILE_INPUT_VERSION,
							git_blob_rawcontent(blobs[i]),
							(size_t)git_blob_rawsize(blobs[i]) };
	}
	bool is_it = false;
	for (size_t base = 0; base < count; base++)
		for (size_t ours = 0; ours < count; ours++)
			for (size_t theirs = 0;
			     !is_it && theirs < (wanted->is_conflict ? count : ours); theirs++)
				is_it = base != ours && base != theirs &&
					merges_into(&inputs[base], &inputs[ours], &inputs[theirs],
						    wanted);
	for (size_t i = 0; i < VERSIONS_MAX; i++)
		git_blob_free(blobs[i]);
	return is_it;
}

/* Git stores what it checks out or merges, so a file that is no object needs no search. */
static void find(struct search *search, git_odb *odb, const struct strings *parts)
{
	for (size_t i = 0; i < search->count; i++) {
		const char *path = parts[HISTORY_PATHS].items[i];
		struct wanted *wanted = &search->wanted[i];
		*wanted = (struct wanted){ path + (path[0] != '\0'), path[0] == 'l', path[0] == 'x',
					   path[0] == 'c' };
		wanted->is_sought =
			git_oid_fromstr(&wanted->id, parts[HISTORY_HASHES].items[i]) == 0 &&
			(wanted->is_conflict || git_odb_exists(odb, &wanted->id));
		search->sought_count += wanted->is_sought;
	}
	for (size_t i = 0; i < parts[HISTORY_TIPS].count; i++)
		enqueue(search, parts[HISTORY_TIPS].items[i]);
	uint64_t until_ms = clock_now_ms() + SEARCH_MS;
	for (size_t i = 0;
	     i < search->queue.count && search->sought_count > 0 && clock_now_ms() < until_ms; i++)
		visit(search, search->queue.items[i]);
	for (struct wanted *wanted = search->wanted; wanted < search->wanted + search->count;
	     wanted++)
		wanted->is_found |=
			wanted->is_sought && !wanted->is_link && is_merge(search, wanted);
}

void history_search_serve(void)
{
	struct search search = { .seen = json_object() };
	struct strings parts[HISTORY_PART_COUNT] = { 0 };
	int fds[CHANNEL_PASSED_FDS];
	git_odb *odb = NULL;
	alarm(DEADLINE_SECONDS);
	if (channel_take_fds(PROGRAM_PASSED_FD, fds) < 0 ||
	    lists_read(&search.pool, fds[0], parts, HISTORY_PART_COUNT) < 0 ||
	    parts[HISTORY_OBJECTS].count != 1 ||
	    confine(&parts[HISTORY_OBJECTS], &(struct error){ 0 }) < 0 || git_odb_new(&odb) < 0)
		return;
	confine_add_objects(odb, parts[HISTORY_OBJECTS].items[0]);
	search.count = min_u64(parts[HISTORY_PATHS].count, parts[HISTORY_HASHES].count);
	search.wanted = pool_alloc(&search.pool, search.count * sizeof(struct wanted));
	if (!search.wanted || git_repository_wrap_odb(&search.repository, odb) < 0)
		return;
	find(&search, odb, parts);

	AUTO_TEXT struct text answers = { 0 };
	for (size_t i = 0; i < search.count; i++)
		text_put_number(&answers, search.wanted[i].is_found, 1);
	write_all(PROGRAM_PASSED_FD, text_string(&answers), answers.size);
}
