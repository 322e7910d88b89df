#include "git/submodules.h"

#include <sha2.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/path.h"
#include "git/repo.h"

#define ENTRY_BYTES 64 /* apart from its path */
#define LARGE_INDEX_BYTES (128 * KIB)
#define CACHE_BYTES_MAX ((size_t)(SUBMODULES_MAX + 1) * PATH_MAX)

/* A file that changed just now could change again and keep its time stamp. */
#define SETTLED_SECONDS 2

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
		AUTO_POOL struct pool pool = { 0 };
		found->is_partial |= gitrepo_has(&pool, search->top, entry->path);
	}
	return true;
}

static void walk(struct search *search, const struct submodules_source *source, const char *name)
{
	const char *file = path_join(search->pool, source->git_dir, name);
	search->found->is_partial |=
		gitrepo_walk_index(file, source->hash_size, visit_entry, search) < 0;
}

static bool list_shared_indexes(struct pool *pool, const char *git_dir, struct strings *names)
{
	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, git_dir);
	for (const char *name; (name = dir_next(&dir)) && names->count <= SUBMODULES_MAX;)
		if (after_prefix(name, "sharedindex."))
			strings_add(pool, names, pool_string(pool, name));
	return dir.error == 0 && names->count <= SUBMODULES_MAX;
}

static const char *cache_path(struct pool *pool, const struct submodules_source *source)
{
	char name[SHA256_DIGEST_STRING_LENGTH];
	SHA256Data((const uint8_t *)source->git_dir, strlen(source->git_dir), name);
	return path_join(pool, source->cache_folder, name);
}

/* A saved list is this line, and then each path with a NUL after it. No one can set a ctime. */
static const char *cache_header(struct pool *pool, const struct stat *index)
{
	return pool_printf(pool, "hutch submodules 1: %llu %llu %lld %lld.%ld\n",
			   (unsigned long long)index->st_dev, (unsigned long long)index->st_ino,
			   (long long)index->st_size, (long long)index->st_ctim.tv_sec,
			   index->st_ctim.tv_nsec);
}

static bool load(struct pool *pool, const struct submodules_source *source,
		 struct submodules *found)
{
	AUTO_TEXT struct text text = { 0 };
	if (read_trusted(cache_path(pool, source), CACHE_BYTES_MAX, &text) < 0)
		return false;
	const char *path = after_prefix(text_string(&text), cache_header(pool, &found->index));
	for (const char *at = path; at && at < text.data + text.size; at += strlen(at) + 1)
		strings_add(pool, &found->paths, pool_string(pool, at));
	return path != NULL;
}

void submodules_list(struct pool *pool, const struct submodules_source *source,
		     uint64_t *budget_bytes, struct submodules *found)
{
	*found = (struct submodules){ 0 };
	if (lstat(path_join(pool, source->git_dir, "index"), &found->index) < 0) {
		found->is_partial = errno != ENOENT && errno != ENOTDIR;
		return;
	}

	struct strings shared = { 0 };
	found->is_partial = !list_shared_indexes(pool, source->git_dir, &shared);
	found->is_split = shared.count > 0;
	bool may_cache = source->cache_folder && !found->is_split &&
			 (uint64_t)found->index.st_size >= LARGE_INDEX_BYTES;
	if (may_cache && load(pool, source, found))
		return;

	bool has_settled = time(NULL) - found->index.st_ctim.tv_sec >= SETTLED_SECONDS;
	struct search search = { pool, source->top, budget_bytes, found };
	walk(&search, source, "index");
	for (size_t i = 0; i < shared.count; i++)
		walk(&search, source, shared.items[i]);
	found->is_worth_saving = may_cache && has_settled && !found->is_partial;
}

bool submodules_are_current(const struct submodules_source *source, const struct submodules *found)
{
	AUTO_POOL struct pool pool = { 0 };
	struct stat now = { 0 };
	lstat(path_join(&pool, source->git_dir, "index"), &now);

	/* A small index is quick to read again, and may be too fresh for its time stamp to tell. */
	return !found->is_split && !found->is_partial &&
	       (uint64_t)now.st_size >= LARGE_INDEX_BYTES &&
	       same(cache_header(&pool, &now), cache_header(&pool, &found->index)) && !pool.failed;
}

/* Beneath a folder of our own only: under sudo, HOME may still be someone else's. */
static bool make_folder(struct pool *pool, const char *path)
{
	struct stat st;
	if (stat(path, &st) == 0)
		return st.st_uid == geteuid();
	return errno == ENOENT && make_folder(pool, path_parent(pool, path)) &&
	       mkdir(path, 0700) == 0;
}

void submodules_save(const struct submodules_source *source, const struct submodules *found)
{
	AUTO_POOL struct pool pool = { 0 };
	if (!found->is_worth_saving || !make_folder(&pool, source->cache_folder))
		return;

	AUTO_TEXT struct text text = { 0 };
	text_put(&text, cache_header(&pool, &found->index));
	for (size_t i = 0; i < found->paths.count; i++)
		text_add(&text, found->paths.items[i], strlen(found->paths.items[i]) + 1);

	/* Half a list would pass for a whole one, so it appears by rename, once it is on the disk.
	 */
	const char *path = cache_path(&pool, source),
		   *draft = pool_printf(&pool, "%s.%d", path, getpid());
	AUTO_CLOSE int fd = create_exact(AT_FDCWD, draft, O_WRONLY | O_TRUNC, 0600);
	if (fd >= 0 && (text.failed || pool.failed || write_all(fd, text.data, text.size) < 0 ||
			fsync(fd) < 0 || rename(draft, path) < 0))
		unlink(draft);
}
