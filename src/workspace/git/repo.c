#include "workspace/git/repo.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/resolve.h"

#define INDEX_WINDOW_BYTES (32 * KIB)
#define INDEX_ENTRY_BYTES_MAX (PATH_MAX + 128)

static const char *target_of(struct pool *pool, const char *folder, const char *path)
{
	struct resolved resolved;
	resolve_from(pool, folder, path, &resolved);
	return resolved.path;
}

const char *gitrepo_pointer(struct pool *pool, const char *file, const char *prefix)
{
	AUTO_TEXT struct text text = { 0 };
	if (pool_note(pool, read_exact(AT_FDCWD, file, PATH_MAX, &text), file) < 0)
		return NULL;
	while (text.size > 0 && strchr("\r\n", text.data[text.size - 1]))
		text.data[--text.size] = '\0';

	const char *path = after_prefix(text_string(&text), prefix);
	return path && path[0] ? target_of(pool, path_parent(pool, file), path) : NULL;
}

const char *gitrepo_claimed_dir(struct pool *pool, const char *top)
{
	struct resolved dot_git;
	if (resolve_from(pool, top, ".git", &dot_git) < 0)
		return NULL;
	return S_ISDIR(dot_git.st.st_mode) ? dot_git.path
					   : gitrepo_pointer(pool, dot_git.path, "gitdir: ");
}

bool gitrepo_has(struct pool *pool, const char *folder, const char *name)
{
	struct stat st;
	return resolve_finds(pool, path_join(pool, folder, name), &st);
}

bool gitrepo_open_claimed(struct pool *pool, const char *top, struct gitrepo *repo)
{
	const char *git_dir = gitrepo_claimed_dir(pool, top);
	if (!git_dir)
		return false;
	const char *common_dir = gitrepo_pointer(pool, path_join(pool, git_dir, "commondir"), "");
	*repo = (struct gitrepo){ top, git_dir, common_dir ?: git_dir };
	return true;
}

int gitrepo_read_config(struct pool *pool, const char *file, struct gitconfig *config,
			struct error *err)
{
	AUTO_TEXT struct text text = { 0 };
	int status = read_exact(AT_FDCWD, file, GITCONFIG_BYTES_MAX, &text);
	if (pool_note(pool, status, file) < 0)
		return fail(err, status, "read %s", file);
	return gitconfig_parse(pool, text_string(&text), text.size, config, err);
}

/* The folder that a linked worktree shares is taken from where its own lies, never from a file. */
static const char *worktree_owner(struct pool *pool, const char *git_dir, const char *top)
{
	const char *worktrees = path_parent(pool, git_dir);
	const char *back = gitrepo_pointer(pool, path_join(pool, git_dir, "gitdir"), "");
	if (!back || !same(back, path_join(pool, top, ".git")) ||
	    !same(path_name(worktrees), "worktrees"))
		return NULL;
	return path_parent(pool, worktrees);
}

static bool is_submodule_of(struct pool *pool, const char *git_dir, const char *top)
{
	struct gitconfig config = { 0 };
	struct error ignored;
	if (gitrepo_read_config(pool, path_join(pool, git_dir, "config"), &config, &ignored) < 0)
		return false;
	const char *worktree = gitconfig_get(&config, "core", "worktree");
	return worktree && same(target_of(pool, git_dir, worktree), top);
}

bool gitrepo_open(struct pool *pool, const char *top, struct gitrepo *repo)
{
	*repo = (struct gitrepo){ 0 };
	if (!gitrepo_has(pool, top, ".git"))
		return false;
	const char *git_dir = gitrepo_claimed_dir(pool, top);
	if (!git_dir || same(git_dir, top))
		return true;

	const char *common_dir = git_dir;
	if (!path_within(git_dir, top)) {
		common_dir = worktree_owner(pool, git_dir, top);
		if (!common_dir && is_submodule_of(pool, git_dir, top))
			common_dir = git_dir;
		if (!common_dir || !gitrepo_has(pool, common_dir, "HEAD") ||
		    !gitrepo_has(pool, common_dir, "objects"))
			return true;
	}
	*repo = (struct gitrepo){ .top = top, .git_dir = git_dir, .common_dir = common_dir };
	return true;
}

size_t gitrepo_hash_size(const struct gitconfig *config)
{
	const char *format = gitconfig_get(config, "extensions", "objectformat");
	return format && same(format, "sha256") ? GITINDEX_SHA256_BYTES : GITINDEX_SHA1_BYTES;
}

/* Tops the window up, so that it holds a whole entry unless the file ends first. */
static int slide_window(int *fd, unsigned char *window, struct cursor *in, size_t *total)
{
	if (*fd < 0 || in->left >= INDEX_ENTRY_BYTES_MAX)
		return 0;
	memmove(window, in->at, in->left);
	ssize_t size = read(*fd, window + in->left, INDEX_WINDOW_BYTES - in->left);
	if (size < 0)
		return -errno;
	if (size == 0)
		close_fd(fd);
	*in = cursor_over(window, in->left + (size_t)size);
	*total += (size_t)size;
	return *total > GITREPO_INDEX_BYTES_MAX ? -EFBIG : 0;
}

int gitrepo_walk_index(const char *file, size_t hash_size,
		       bool (*visit)(const struct gitindex *entry, void *context), void *context)
{
	AUTO_TEXT struct text room = { 0 };
	AUTO_CLOSE int fd = open_regular(AT_FDCWD, file, O_RDONLY);
	if (fd >= 0 && !text_reserve(&room, INDEX_WINDOW_BYTES))
		return -ENOMEM;
	unsigned char *window = (unsigned char *)room.data;
	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;

	struct gitindex index;
	size_t total = 0;
	index.in = cursor_over(window, 0);
	int status = slide_window(&fd, window, &index.in, &total);
	if (status == 0)
		status = gitindex_start(&index, window, index.in.left, hash_size);
	while (status == 0 && (status = gitindex_next(&index)) > 0)
		status = visit(&index, context) ? slide_window(&fd, window, &index.in, &total) : 1;
	return status < 0 ? status : 0;
}
