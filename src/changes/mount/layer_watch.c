#include "changes/mount/layer_watch.h"

#include <poll.h>
#include <sys/inotify.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/path.h"
#include "changes/mount/host_ctimes.h"

/* Watches come out of an allowance that the user's editor needs too. */
#define FOLDERS_MAX 8192
#define DEPTH_MAX 64
#define LINKS_OF_A_LEAF 2

/* A write through a mapping has no event, but the close of its file has. */
#define EVENTS (IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_ONESHOT | IN_ONLYDIR | IN_DONT_FOLLOW)

struct visit {
	struct pool pool;
	int watch_fd; /* or -1, to add no watch */
	int64_t since_ns;
	size_t count;
};

/* `path` leads to the same folder through the overlay, where older kernels report its events. */
static bool visit_folder(struct visit *visit, int outer_fd, const char *name, const char *path,
			 int depth)
{
	AUTO_DIR struct dir dir;
	struct stat st;
	dir_open(&dir, outer_fd, name);
	if (++visit->count > FOLDERS_MAX || depth > DEPTH_MAX || visit->pool.failed ||
	    fstat(dir.fd, &st) < 0 || ctime_latest(clock_ns(st.st_ctim)) >= visit->since_ns ||
	    (visit->watch_fd >= 0 && inotify_add_watch(visit->watch_fd, path, EVENTS) < 0))
		return false;
	for (const char *inner; st.st_nlink != LINKS_OF_A_LEAF && (inner = dir_next(&dir));)
		if (dir.type == DT_UNKNOWN ||
		    (dir.type == DT_DIR &&
		     !visit_folder(visit, dir.fd, inner, path_join(&visit->pool, path, inner),
				   depth + 1)))
			return false;
	return dir.error == 0;
}

static bool visit_roots(struct visit visit, const struct layer *layer, const int *mount_fds)
{
	bool is_done = true;
	for (size_t i = 0; is_done && i < layer->root_count; i++)
		is_done = visit_folder(
			&visit, layer->data_fd, layer_root_name(i),
			mount_fds ? pool_printf(&visit.pool, "/proc/self/fd/%d/.", mount_fds[i])
				  : "",
			0);
	pool_free(&visit.pool);
	return is_done;
}

int layer_watch_start(const struct layer *layer, const int *mount_fds)
{
	AUTO_CLOSE int fd = inotify_init1(IN_CLOEXEC);
	if (fd < 0)
		return -errno;
	return visit_roots((struct visit){ .watch_fd = fd, .since_ns = INT64_MAX }, layer,
			   mount_fds)
		       ? take_fd(&fd)
		       : -E2BIG;
}

bool layer_watch_is_quiet(int watch_fd, const struct layer *layer, int64_t since_ns)
{
	return watch_fd >= 0 && poll(&(struct pollfd){ watch_fd, POLLIN }, 1, 0) == 0 &&
	       visit_roots((struct visit){ .watch_fd = -1, .since_ns = since_ns }, layer, NULL);
}
