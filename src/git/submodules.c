#include "git/submodules.h"

#include "base/dir.h"
#include "base/path.h"
#include "git/repo.h"

#define ENTRY_BYTES 64 /* apart from its path */
#define LARGE_INDEX_BYTES (128 * KIB)

struct search {
	struct pool *pool;
	const char *top;
	uint64_t *budget_bytes;
	struct submodules *found;
};

static bool visit_entry(const struct gitindex *entry, void *context)
{
	struct search *search = context;
	struct submodules *found = search->found;
	*search->budget_bytes = excess(*search->budget_bytes, ENTRY_BYTES + entry->path_size);
	if (*search->budget_bytes == 0 || found->paths.count > SUBMODULES_MAX)
		return !(found->is_partial = true);

	/* A split index leaves out some names, and a sparse one has one entry for a whole folder.
	 */
	if ((entry->mode & S_IFMT) == GITINDEX_MODE_SUBMODULE && entry->path_size > 0) {
		strings_add_new(search->pool, &found->paths,
				pool_string(search->pool, entry->path));
	} else if ((entry->mode & S_IFMT) == GITINDEX_MODE_SUBMODULE) {
		found->is_partial = true;
	} else if (S_ISDIR(entry->mode)) {
		/* What we find depends on more than the index, so it is not to be remembered. */
		found->index.is_settled = false;
		AUTO_POOL struct pool pool = { 0 };
		found->is_partial |= gitrepo_has(&pool, search->top, entry->path);
	}
	return true;
}

static void walk(struct search *search, const struct submodules_source *source, const char *name)
{
	const char *file = path_join(search->pool, source->git_dir, name);
	int status = gitrepo_walk_index(file, source->hash_size, visit_entry, search);
	search->found->is_partial |= pool_note(search->pool, status, file) < 0;
}

static bool list_shared_indexes(struct pool *pool, const char *git_dir, struct strings *names)
{
	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, git_dir);
	for (const char *name; (name = dir_next(&dir)) && names->count <= SUBMODULES_MAX;)
		if (after_prefix(name, "sharedindex."))
			strings_add(pool, names, pool_string(pool, name));
	return pool_note(pool, dir.error, git_dir) == 0 && names->count <= SUBMODULES_MAX;
}

void submodules_list(struct pool *pool, const struct submodules_source *source,
		     uint64_t *budget_bytes, struct submodules *found)
{
	*found = (struct submodules){ 0 };
	int status = memo_start(&found->index, source->memo_folder,
				path_join(pool, source->git_dir, "index"));
	if (pool_note(pool, status, found->index.subject) < 0) {
		found->is_partial = status != -ENOENT && status != -ENOTDIR;
		return;
	}

	struct strings shared = { 0 };
	found->is_partial = !list_shared_indexes(pool, source->git_dir, &shared);
	found->is_split = shared.count > 0;
	bool is_large = (uint64_t)found->index.st.st_size >= LARGE_INDEX_BYTES && !found->is_split;
	if (is_large && memo_load(pool, &found->index, &found->paths))
		return;

	struct search search = { pool, source->top, budget_bytes, found };
	walk(&search, source, "index");
	for (size_t i = 0; i < shared.count; i++)
		walk(&search, source, shared.items[i]);
	if (is_large && !found->is_partial && !pool->failed)
		memo_save(&found->index, &found->paths);
}

bool submodules_are_current(const struct submodules *found)
{
	return !found->is_split && !found->is_partial && memo_is_current(&found->index);
}
