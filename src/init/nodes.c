#include "init/nodes.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"

static const struct step FOLDER = { .is_dir = true }, POINT = { .is_dir = false };

static int make_one(int dir_fd, const char *path, const struct step *step)
{
	if (step->kind == STEP_LINK)
		return symlinkat(step->text, dir_fd, path) < 0 ? -errno : 0;
	if (step->kind == STEP_FILE) {
		AUTO_CLOSE int fd = create_exact(dir_fd, path, O_WRONLY | O_EXCL,
						 step->is_program ? 0755 : 0644);
		return fd < 0 ? fd : write_all(fd, step->text, step->size ?: strlen(step->text));
	}
	int status = step->is_dir ? mkdirat(dir_fd, path, 0755)
				  : mknodat(dir_fd, path, NODES_POINT_MODE, 0);
	return status < 0 && errno != EEXIST ? -errno : 0;
}

int nodes_make(char *path, const struct step *step)
{
	int status = make_one(AT_FDCWD, path, step);
	char *slash = strrchr(path, '/');
	if (status != -ENOENT || !slash)
		return status;

	*slash = '\0';
	status = nodes_make(path, &FOLDER);
	*slash = '/';
	return status < 0 ? status : make_one(AT_FDCWD, path, step);
}

/* A link is made anew. Anything else that is in the way keeps another name. */
static int make_way(int dir_fd, const char *name, const struct step *step)
{
	struct stat st;
	if (fstatat(dir_fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : -errno;
	mode_t wanted = step->is_dir ? S_IFDIR : S_IFREG;
	if (step->kind == STEP_LINK)
		wanted = S_IFLNK;
	if ((st.st_mode & S_IFMT) == wanted)
		return step->kind == STEP_LINK && unlinkat(dir_fd, name, 0) < 0 ? -errno : 0;
	char aside[NAME_MAX];
	snprintf(aside, sizeof(aside), "%.200s.displaced-%llx", name,
		 (unsigned long long)clock_now_us());
	return renameat(dir_fd, name, dir_fd, aside) < 0 ? -errno : 0;
}

static int make_in_kept(int root_fd, const struct step *kept, char *rest, const struct step *step)
{
	AUTO_CLOSE int fd = open_exact(root_fd, kept->path + 1, O_PATH | O_DIRECTORY);
	while (fd >= 0) {
		const char *name = strsep(&rest, "/");
		const struct step *last = step->kind == STEP_FILE ? &POINT : step;
		const struct step *node = rest ? &FOLDER : last;
		int status = make_way(fd, name, node) ?: make_one(fd, name, node);
		if (status < 0 || !rest)
			return status;
		AUTO_CLOSE int outer_fd = take_fd(&fd);
		fd = open_exact(outer_fd, name, O_PATH | O_DIRECTORY);
	}
	return fd;
}

/* Other nodes are made in the scratch tmpfs's own folders, not through the view, which has the
 * host's. */
int nodes_place(int root_fd, const struct layout *layout, const struct step *step,
		struct error *err)
{
	char path[PATH_MAX];
	const struct step *outer = &layout->steps[step->outer];
	bool is_kept = outer->kind == STEP_KEPT;
	int status = -ENAMETOOLONG;
	if (snprintf(path, sizeof(path), "%s/%s", is_kept ? "" : outer->source,
		     path_below(step->path, outer->path)) < PATH_MAX)
		status = is_kept ? make_in_kept(root_fd, outer, path + 1, step)
				 : nodes_make(path, step);
	return status < 0 ? fail(err, status, "make %s in the sandbox", step->path) : 0;
}
