#include "lasting/copy.h"

#include <limits.h>
#include <linux/openat2.h>
#include <signal.h>

#include <sys/socket.h>
#include <sys/syscall.h>

#include <unistd.h>

#include "base/fd.h"
#include "base/helper.h"
#include "base/lists.h"
#include "base/path.h"
#include "init/notify.h"
#include "lasting/control.h"
#include "lasting/copy_stream.h"
#include "policy/paths.h"
#include "store/turn.h"
#include "tiers/guest/config.h"

/* One end of the copy. */
struct side {
	struct pool *pool;
	const char *path; /* absolute */
	const struct strings
		*writable; /* on the host; NULL inside, where a link can lead nowhere else */
	const struct strings *guest_mounts;
	int own_fds;
};

/* We see what the host serves to a VM, and not what that keeps on its disk or in its memory. */
static int check_served(const struct side *side, const char *path, struct error *err)
{
	enum guest_mount kind = side->guest_mounts->count > 0 ? GUEST_MOUNT_TEMP : GUEST_MOUNT_LIVE;
	for (size_t i = 0; i < side->guest_mounts->count; i++)
		if (path_within(path, side->guest_mounts->items[i] + 1))
			kind = (enum guest_mount)side->guest_mounts->items[i][0];
	if (kind != GUEST_MOUNT_TEMP)
		return 0;
	refuse(err, "with --isolation vm and --sudo, %s is the VM's own, and out of cp's reach",
	       path);
	return error_advise(err, "Copy by way of ~, or use: hutch exec NAME -- tar ...");
}

static int open_inside(const struct side *side, const char *path, struct error *err)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS };
	if (check_served(side, path_clean(side->pool, path), err) < 0)
		return err->code;
	AUTO_CLOSE int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
	if (fd < 0)
		return fail(err, -errno, "find %s in the sandbox", path);
	char real[PATH_MAX] = "";
	if (readlinkat(side->own_fds, pool_printf(side->pool, "%d", fd), real, sizeof(real) - 1) <
	    0)
		return fail(err, -errno, "find %s in the sandbox", path);
	return check_served(side, real, err) ?: take_fd(&fd);
}

static int open_side(const struct side *side, const char *path, const char **resolved,
		     struct error *err)
{
	*resolved = path;
	if (!side->writable)
		return open_inside(side, path, err);
	struct resolved place;
	int status = resolve_path(side->pool, path, &place);
	const char *link = resolved_link_in(&place, side->writable);
	if (link)
		return refuse(
			err,
			"%s is a link, and a sandboxed command could have planted it there. If you mean %s, name that",
			link, place.path);
	*resolved = place.path;
	int fd = status ?: open_exact(AT_FDCWD, place.path, O_PATH);
	return fd < 0 ? fail(err, fd, "find %s", path) : fd;
}

static int send_from(const struct side *side, int channel_fd, struct error *err)
{
	const char *path;
	AUTO_CLOSE int fd = open_side(side, side->path, &path, err);
	return fd < 0 ? fd : copy_stream_send(channel_fd, side->own_fds, fd, side->path, err);
}

/* As with cp, it goes into a folder that exists. `name` is "." for a folder's content alone. */
static int receive_at(const struct side *side, const char *name, int channel_fd, struct error *err)
{
	struct stat st = { 0 };
	const char *path, *folder;
	AUTO_CLOSE int fd = open_side(side, side->path, &path, err);
	if (fd >= 0 && fstat(fd, &st) == 0 && S_ISDIR(st.st_mode))
		return copy_stream_receive(channel_fd, fd, name,
					   path_join(side->pool, path, same(name, ".") ? "" : name),
					   side->writable, err);
	if (fd >= 0 && !S_ISREG(st.st_mode))
		return refuse(
			err,
			"%s is not a file or a folder. For a stream: hutch exec NAME -- cat PATH",
			side->path);
	if (fd < 0 && (fd != -ENOENT || ends_with(side->path, "/")))
		return fd;
	path = fd < 0 ? side->path : path;
	close_fd(&fd);
	fd = open_side(side, path_parent(side->pool, path), &folder, err);
	return fd < 0 ? fd
		      : copy_stream_receive(channel_fd, fd, path_name(path), path, side->writable,
					    err);
}

static const char *name_of(struct pool *pool, const char *typed, const char *path)
{
	const char *name = path_name(path_clean(pool, path));
	return same(typed, ".") || ends_with(typed, "/.") || !name[0] ? "." : name;
}

struct transfer {
	struct side inside, outside;
	bool goes_in;
	const char *name;
	struct files_message files;
	int ends[2]; /* of the channel between the halves: outside, and inside */
};

static int do_half(const struct transfer *transfer, bool is_inside, int channel_fd,
		   struct error *err)
{
	struct side side = is_inside ? transfer->inside : transfer->outside;
	AUTO_CLOSE int own_fds = open_trusted(AT_FDCWD, "/proc/self/fd", O_PATH), fd = channel_fd;
	side.own_fds = own_fds;

	if (is_inside && notify_imitate(&transfer->files.handles, &transfer->files.identity) < 0)
		return fail(err, -EPERM, "enter the sandbox");
	return is_inside == transfer->goes_in ? receive_at(&side, transfer->name, fd, err)
					      : send_from(&side, fd, err);
}

static int do_inner_half(void *context, struct error *err)
{
	const struct transfer *transfer = context;
	close(transfer->ends[0]);
	return do_half(transfer, true, transfer->ends[1], err);
}

/* When one half fails, the other finds only that the channel has closed. */
static int run_both_halves(struct transfer *transfer, struct error *err)
{
	struct helper inner = { do_inner_half, transfer };
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, transfer->ends) < 0)
		return fail(err, -errno, "start the copy");
	int status = helper_start(&inner, err);
	close(transfer->ends[1]);
	if (status < 0) {
		close(transfer->ends[0]);
		return status;
	}
	status = do_half(transfer, false, transfer->ends[0], err);

	struct error inner_error;
	int inner_status = helper_wait(&inner, &inner_error);
	bool has_cause = status < 0 && status != -EPIPE && status != -ECONNRESET;
	if (inner_status == 0 || has_cause || (status > 0 && inner_status > 0))
		return status;
	*err = inner_error;
	return inner_status;
}

int lasting_copy(const struct layer *layer, const char *inside, const char *outside, bool goes_in,
		 struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings parts[FILES_PART_COUNT] = { 0 };
	struct transfer transfer = { { &pool, .guest_mounts = &parts[FILES_GUEST_MOUNTS] },
				     { &pool, .writable = &parts[FILES_WRITABLE] },
				     goes_in };
	struct server_message request = { TO_SERVER_OPEN_FILES }, answer = { 0 };

	/* We write through its mounts, so its layer must not be sealed meanwhile. */
	AUTO_TURN int turn_fd = goes_in ? turn_take(layer->store, layer->name, TURN_SHARED) : -1;
	AUTO_CLOSE int fd = control_connect(layer, err);
	if (fd < 0 || paths_absolute(&pool, outside, &transfer.outside.path, err) < 0 ||
	    control_ask(layer, fd, &request, CLIENT_AWAITS_FILES, &answer, err) < 0)
		return err->code;
	transfer.files = answer.files;
	int status = lists_read(&pool, answer.files.lists_fd, parts, FILES_PART_COUNT);
	if (status == 0) {
		bool is_in_home = same(inside, "~") || after_prefix(inside, "~/");
		transfer.inside.path = path_join(
			&pool, strings_first(&parts[is_in_home ? FILES_HOME : FILES_DIRECTORY]),
			is_in_home ? inside + 1 + strspn(inside + 1, "/") : inside);
		transfer.name = goes_in ? name_of(&pool, outside, transfer.outside.path)
					: name_of(&pool, inside, transfer.inside.path);
	}
	status = status < 0 ? fail(err, status, "read the sandbox's reply")
			    : run_both_halves(&transfer, err);
	server_close_fds(&answer);
	return status;
}
