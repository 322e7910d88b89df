#include "changes/libgit2/client.h"

#include <limits.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/program.h"
#include "changes/libgit2/protocol.h"

struct worker {
	int fd, pidfd; /* both -1 unless it runs */
};

/* Loading libgit2 takes longer than most requests, so the whole program shares these. */
static struct {
	struct worker text, reader;
	const struct object_folders *folders; /* the reader's */
	int failure;
} shared = { { -1, -1 }, { -1, -1 } };

static void stop(struct worker *worker)
{
	close_fd(&worker->fd);
	program_end(&worker->pidfd);
}

/* With no folders, it serves text. The program lies beside ours. */
static int start(struct worker *worker, const struct object_folders *folders)
{
	AUTO_POOL struct pool pool = { 0 };
	char self[PATH_MAX] = { 0 };
	int ends[2];
	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0 ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;
	const char *path = path_join(&pool, path_parent(&pool, self), LIBGIT2_PROGRAM);
	struct strings argv = { 0 };
	strings_add(&pool, &argv, path);
	strings_add(&pool, &argv, folders ? LIBGIT2_OBJECTS_TASK : LIBGIT2_TEXT_TASK);
	for (size_t i = 0; folders && i < folders->paths.count; i++)
		strings_add(&pool, &argv, folders->paths.items[i]);
	int pidfd = pool.failed ? -ENOMEM
				: program_start(path, argv.items, (const char *const[]){ NULL },
						ends[1]);
	close(ends[1]);
	if (pidfd < 0) {
		close(ends[0]);
		return pidfd;
	}
	*worker = (struct worker){ ends[0], pidfd };
	return 0;
}

/* write() would raise SIGPIPE if the worker has died. */
static int send_all(int fd, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t sent = send(fd, (const char *)bytes + done, size - done, MSG_NOSIGNAL);
		if (sent < 0 && errno != EINTR)
			return -errno;
		done += sent > 0 ? (size_t)sent : 0;
	}
	return 0;
}

struct call {
	enum libgit2_operation operation;
	struct text inputs[LIBGIT2_INPUTS_MAX]; /* borrowed */
};

/* Returns the result. */
static int exchange(int fd, const struct call *call, struct text *output)
{
	struct libgit2_request request = { call->operation };
	for (size_t i = 0; i < LIBGIT2_INPUTS_MAX; i++)
		request.sizes[i] = call->inputs[i].size;
	int status = send_all(fd, &request, sizeof(request));
	for (size_t i = 0; status == 0 && i < LIBGIT2_INPUTS_MAX; i++)
		status = send_all(fd, call->inputs[i].data, call->inputs[i].size);

	AUTO_TEXT struct text header = { 0 };
	struct libgit2_reply reply;
	if (status < 0 || (status = read_counted(fd, sizeof(reply), &header)) < 0)
		return status;
	memcpy(&reply, header.data, sizeof(reply));
	if (reply.size > LIBGIT2_REPLY_BYTES_MAX || reply.result > OBJECT_TAG)
		return -EPROTO;
	return read_counted(fd, reply.size, output) ?: (int)reply.result;
}

/* A reader is confined to one repository, so another needs a new one. A failure gives 0. */
static int ask(const struct object_folders *folders, struct call call, struct text *output)
{
	struct worker *worker = folders ? &shared.reader : &shared.text;
	if (shared.failure < 0)
		return 0;
	if (folders && folders != shared.folders) {
		stop(worker);
		shared.folders = folders;
	}
	int result = worker->fd < 0 ? start(worker, folders) : 0;
	if (result == 0)
		result = exchange(worker->fd, &call, output);
	if (result >= 0)
		return result;
	shared.failure = result;
	stop(worker);
	return 0;
}

void libgit2_diff(const struct text *old, const struct text *new, struct text *patch)
{
	ask(NULL, (struct call){ LIBGIT2_DIFF, { *old, *new } }, patch);
}

void libgit2_diff_binary(const struct text *old, const struct text *new, struct text *patch)
{
	ask(NULL, (struct call){ LIBGIT2_DIFF_BINARY, { *old, *new } }, patch);
}

bool libgit2_merge(const struct text *base, const struct text *ours, const struct text *theirs,
		   struct text *merged)
{
	return ask(NULL, (struct call){ LIBGIT2_MERGE, { *base, *ours, *theirs } }, merged) == 1;
}

static struct call call_for(enum libgit2_operation operation, const struct object_id *id)
{
	return (struct call){ operation, { { (char *)id->bytes, sizeof(id->bytes) } } };
}

struct object libgit2_read(const struct object_folders *folders, const struct object_id *id)
{
	struct object object = { .id = *id };
	object.type = (enum object_type)ask(folders, call_for(LIBGIT2_READ, id), &object.content);

	/* So the reader can neither forge an object, nor pass another file off as one. */
	if (object.type && !object_id_is_same(*id, object_hash(object.type, &object.content)))
		object.type = OBJECT_NONE;
	return object;
}

bool libgit2_host_has(const struct object_folders *folders, const struct object_id *id)
{
	AUTO_TEXT struct text nothing = { 0 };
	return ask(folders, call_for(LIBGIT2_HOST_HAS, id), &nothing) == 1;
}

int libgit2_check(struct error *err)
{
	int failure = shared.failure;
	shared.failure = 0;
	if (failure == 0)
		return 0;
	fail(err, failure, "get an answer from " LIBGIT2_PROGRAM);

	/* To our callers, -ENOENT would mean that there is no such sandbox. */
	err->code = -EIO;
	return error_advise(err, "If it lacks a library, running it by hand names that");
}

void libgit2_stop(void)
{
	stop(&shared.text);
	stop(&shared.reader);
}
