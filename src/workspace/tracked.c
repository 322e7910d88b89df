#include "workspace/tracked.h"

#include <stdio.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/path.h"
#include "workspace/git/repo.h"

struct tracked_path {
	size_t path_at; /* in the index's `names` */
	unsigned char hash[GITINDEX_SHA256_BYTES];
};

/* A split index is two files, and so two of these. */
struct tracked_index {
	struct tracked_index *next;
	const struct folder *top;
	size_t hash_size;
	struct text names, paths; /* the second is an array */
};

void tracked_free(struct tracked *tracked)
{
	for (struct tracked_index *index = tracked->indexes; index; index = index->next) {
		text_free(&index->names);
		text_free(&index->paths);
	}
	pool_free(&tracked->pool);
}

const struct folder *tracked_top(const struct folder *folder)
{
	while (folder && !folder_child(folder, ".git") && !folder_file(folder, ".git"))
		folder = folder->parent;
	return folder;
}

static bool add_path(const struct gitindex *entry, void *context)
{
	struct tracked *tracked = context;
	struct tracked_index *index = tracked->indexes;
	struct tracked_path path = { index->names.size };
	memcpy(path.hash, entry->hash, entry->hash_size);
	text_add(&index->names, entry->path, entry->path_size + 1);
	if (!index->names.failed)
		text_add(&index->paths, (const char *)&path, sizeof(path));
	tracked->read_bytes += sizeof(path) + entry->path_size;
	return tracked->read_bytes < TRACKED_INDEX_BYTES_MAX;
}

static void read_index(struct tracked *tracked, const struct folder *top, const char *file,
		       size_t hash_size)
{
	struct tracked_index *index = pool_alloc(&tracked->pool, sizeof(*index));
	if (!index)
		return;
	*index = (struct tracked_index){ tracked->indexes, top, hash_size };
	tracked->indexes = index;
	if (file)
		gitrepo_walk_index(file, hash_size, add_path, tracked);
}

static void read_indexes(struct tracked *tracked, const struct folder *top)
{
	struct pool *pool = &tracked->pool;
	struct gitrepo repo;
	struct gitconfig config = { 0 };
	if (!gitrepo_open_claimed(pool, top->path, &repo)) {
		read_index(tracked, top, NULL, 0);
		return;
	}
	gitrepo_read_config(pool, path_join(pool, repo.common_dir, "config"), &config,
			    &(struct error){ 0 });
	read_index(tracked, top, path_join(pool, repo.git_dir, "index"),
		   gitrepo_hash_size(&config));

	/* Listing a folder is slow, and the survey has listed the usual one. */
	const struct folder *git = folder_child(top, ".git");
	bool may_be_split = !git;
	if (git)
		FOR_EACH_FILE (file, git)
			may_be_split |= after_prefix(file->name, "sharedindex.") != NULL;
	if (!may_be_split)
		return;
	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, repo.git_dir);
	for (const char *name; (name = dir_next(&dir));)
		if (after_prefix(name, "sharedindex."))
			read_index(tracked, top, path_join(pool, repo.git_dir, name),
				   gitrepo_hash_size(&config));
}

bool tracked_hash_matches(const unsigned char *hash, size_t hash_size, const struct text *content)
{
	unsigned char own[GITINDEX_SHA256_BYTES];
	gitindex_hash(text_string(content), content->size, hash_size, own);
	if (memcmp(own, hash, hash_size) == 0)
		return true;
	AUTO_TEXT struct text unix_text = { 0 };
	if (strlen(text_string(content)) != content->size ||
	    text_put_replacing(&unix_text, text_string(content), "\r\n", "\n", SIZE_MAX) == 0)
		return false;
	gitindex_hash(text_string(&unix_text), unix_text.size, hash_size, own);
	return memcmp(own, hash, hash_size) == 0;
}

/* The first entry whose path sorts at or after `path`; or NULL. */
static const struct tracked_path *seek(const struct tracked_index *index, const char *path)
{
	const struct tracked_path *paths = (const void *)index->paths.data;
	size_t low = 0, count = index->paths.size / sizeof(*paths), high = count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (strcmp(index->names.data + paths[middle].path_at, path) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low < count ? &paths[low] : NULL;
}

static enum tracking find_in(const struct tracked_index *index, const char *path,
			     const struct text *content)
{
	const struct tracked_path *found = seek(index, path);
	if (found && same(index->names.data + found->path_at, path))
		return content && tracked_hash_matches(found->hash, index->hash_size, content)
			       ? TRACKED_AND_SAME
			       : TRACKED;
	char folder[PATH_MAX + 2];
	snprintf(folder, sizeof(folder), "%s/", path);
	found = seek(index, folder);
	return found && after_prefix(index->names.data + found->path_at, folder) ? TRACKED
										 : UNTRACKED;
}

enum tracking tracked_find(struct tracked *tracked, const struct folder *folder, const char *path,
			   const struct text *content)
{
	const struct folder *top = tracked_top(folder);
	const struct tracked_index *index = tracked->indexes;
	while (index && index->top != top)
		index = index->next;
	if (top && !index)
		read_indexes(tracked, top);

	enum tracking best = UNTRACKED;
	for (index = tracked->indexes; top && index; index = index->next)
		if (index->top == top)
			best = (enum tracking)max_u64(
				best, find_in(index, path_below(path, top->path), content));
	return best;
}
