#include "lasting/copy_stream.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/path.h"
#include "base/random.h"
#include "base/walk.h"
#include "workspace/rules.h"

#define RISKS_BYTES_MAX 600
#define UNSIZED_BYTES_MAX (16 * MIB)

enum copy_message_kind {
	COPY_ENTRY,
	COPY_END_OF_FOLDER,
	COPY_FAILED,
};

enum copy_phase {
	COPY_AT_TOP = 1 << 0,
	COPY_IN_FOLDER = 1 << 1,
};

struct entry_message {
	int fd;
	char name[NAME_MAX + 1];
};

struct copy_message {
	enum copy_message_kind kind;
	MESSAGE_BODY union {
		struct entry_message entry;
		struct error failure;
	};
};

static const struct message_rule RULES[] = {
	[COPY_ENTRY] = { COPY_AT_TOP | COPY_IN_FOLDER, MESSAGE_OF(entry_message, 1),
			 MESSAGE_TEXT(entry_message, name) },
	[COPY_END_OF_FOLDER] = { COPY_IN_FOLDER },
	[COPY_FAILED] = { COPY_AT_TOP | COPY_IN_FOLDER, MESSAGE_OF(error, 0),
			  MESSAGE_TEXT(error, text) },
};
static const struct protocol PROTOCOL = { RULES, COUNT_OF(RULES), sizeof(struct copy_message) };

struct sender {
	int channel_fd, own_fds;
	const char *passed_over; /* the first entry of another kind; or NULL */
	struct pool pool;
};

static int tell(const struct sender *sender, struct copy_message message, struct error *err)
{
	int status = channel_send(sender->channel_fd, &PROTOCOL, &message, -1);
	return status < 0 ? fail(err, status, "pass a file on") : 0;
}

static walk_visit_fn send_child;

/* A file is opened for reading only once it is known not to be a device. */
static int send_entry(struct sender *sender, int fd, const char *path, int depth, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct stat st;
	if (depth > COPY_STREAM_DEPTH_MAX)
		return fail(err, -ELOOP, "read %.600s", path);
	if (fd < 0 || fstat(fd, &st) < 0)
		return fail(err, fd < 0 ? fd : -errno, "read %.600s", path);
	if (!S_ISREG(st.st_mode) && !S_ISDIR(st.st_mode) && !S_ISLNK(st.st_mode)) {
		sender->passed_over = sender->passed_over ?: pool_string(&sender->pool, path);
		return depth == 0 ? refuse(err, "%s is not a file or a folder", path) : 0;
	}

	/* A folder too, so that the receiver makes none that we then can't list. */
	AUTO_CLOSE int opened = -1;
	if (!S_ISLNK(st.st_mode) &&
	    (opened = open_trusted(sender->own_fds, pool_printf(&pool, "%d", fd),
				   O_RDONLY | O_NONBLOCK)) < 0)
		return fail(err, opened, "read %.600s", path);
	struct entry_message entry = { S_ISREG(st.st_mode) ? opened : fd };
	snprintf(entry.name, sizeof(entry.name), "%s", path_name(path));
	int status = tell(sender, (struct copy_message){ COPY_ENTRY, .entry = entry }, err);
	if (status < 0 || !S_ISDIR(st.st_mode))
		return status;

	struct walk_entry folder = walk_top(fd, ".", path);
	folder.depth = depth;
	return walk_folder(&folder, send_child, sender, err)
		       ?: tell(sender, (struct copy_message){ COPY_END_OF_FOLDER }, err);
}

/* It may have been replaced since the walk looked, so only its descriptor is believed. */
static int send_child(const struct walk_entry *entry, void *sender, struct error *err)
{
	AUTO_CLOSE int fd = open_exact(entry->folder_fd, entry->name, O_PATH | O_NOFOLLOW);
	return fd == -ENOENT ? 0 : send_entry(sender, fd, entry->path, entry->depth, err);
}

int copy_stream_send(int channel_fd, int own_fds, int fd, const char *path, struct error *err)
{
	struct sender sender = { channel_fd, own_fds };
	int status = send_entry(&sender, fd, path, 0, err);
	if (status < 0)
		tell(&sender, (struct copy_message){ COPY_FAILED, .failure = *err },
		     &(struct error){ 0 });
	else if (sender.passed_over)
		refuse(err, "sockets, pipes and devices were not copied, such as %.600s",
		       sender.passed_over);
	pool_free(&sender.pool);
	return status ?: sender.passed_over != NULL;
}

struct receiver {
	int channel_fd;
	bool to_host;
	mode_t mask;
	struct stat top; /* of the folder that we made */
	struct text risks;
};

static int set_attributes(int fd, const struct stat *st)
{
	return fchmod(fd, st->st_mode & ACCESSPERMS) < 0 ||
			       futimens(fd, (struct timespec[]){ st->st_atim, st->st_mtim }) < 0
		       ? -errno
		       : 0;
}

/* The kernel's files claim to be empty. */
static int copy_unsized(int from_fd, int to_fd)
{
	AUTO_TEXT struct text text = { 0 };
	return read_all(from_fd, UNSIZED_BYTES_MAX, &text)
		       ?: write_all(to_fd, text.data, text.size);
}

/* Both folders may be hostile, so all goes by descriptor. */
static int make_draft(int from_fd, const struct stat *st, int folder_fd, const char *draft)
{
	if (S_ISLNK(st->st_mode))
		return tree_copy_file(from_fd, "", st, folder_fd, draft);
	AUTO_CLOSE int fd = create_exact(folder_fd, draft, O_WRONLY | O_EXCL, 0600);
	if (fd < 0)
		return fd;
	int status = st->st_size > 0 ? tree_copy_content(from_fd, fd, st->st_size)
				     : copy_unsized(from_fd, fd);
	return status ?: set_attributes(fd, st);
}

/* A rename replaces a link that lies there, and doesn't write through it. */
static int make_file(int from_fd, const struct stat *st, int folder_fd, const char *name)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *draft = pool_printf(&pool, ".hutch-cp-%s", random_hex(&pool, 8));
	int status = make_draft(from_fd, st, folder_fd, draft);
	if (status == 0 && renameat(folder_fd, draft, folder_fd, name) == 0)
		return 0;
	status = status ?: -errno;
	unlinkat(folder_fd, draft, 0);
	return status;
}

static int receive_entry(struct receiver *receiver, int folder_fd, const char *name,
			 const char *path, struct error *err);

static int receive_folder(struct receiver *receiver, const struct stat *st, int folder_fd,
			  const char *name, const char *path, struct error *err)
{
	if (st->st_dev == receiver->top.st_dev && st->st_ino == receiver->top.st_ino)
		return refuse(err, "a folder can't be copied into itself");
	bool is_new = mkdirat(folder_fd, name, 0700) == 0;
	AUTO_CLOSE int fd = is_new || errno == EEXIST
				    ? open_exact(folder_fd, name, O_RDONLY | O_DIRECTORY)
				    : -errno;
	if (receiver->to_host && !is_new && strcasecmp(name, ".git") == 0)
		return refuse(
			err,
			"%.600s is a git folder already, and hooks or config from the sandbox would take effect in it. Copy to a new folder",
			path);
	if (fd == -ELOOP || fd == -ENOTDIR)
		return refuse(err, "%.600s is in the way of a folder", path);
	if (fd < 0)
		return fail(err, fd, "create %.600s", path);
	if (receiver->top.st_ino == 0)
		fstat(fd, &receiver->top);
	int status;
	while ((status = receive_entry(receiver, fd, NULL, path, err)) == 0)
		continue;
	if (is_new)
		set_attributes(fd, st);
	return status < 0 ? status : 0;
}

/* A folder of settings stands for all that it holds. */
static bool is_worth_naming(struct pool *pool, const char *path, const struct stat *st)
{
	return strcasecmp(path_name(path), ".git") == 0 ||
	       (rules_host_run(path, S_ISLNK(st->st_mode)).traits &&
		!(path[0] == '/' && rules_host_run(path_parent(pool, path), false).traits));
}

/* With no `name`, the sender's goes, and `path` is the folder's. Returns 1 at the end of a folder.
 */
static int receive_entry(struct receiver *receiver, int folder_fd, const char *name,
			 const char *path, struct error *err)
{
	struct copy_message message;
	int status = channel_receive(receiver->channel_fd, &PROTOCOL,
				     name ? COPY_AT_TOP : COPY_IN_FOLDER, &message);
	if (status < 0)
		return fail(err, status, "receive %.600s", path);
	if (message.kind != COPY_ENTRY)
		return message.kind == COPY_END_OF_FOLDER ? 1
							  : refuse(err, "%s", message.failure.text);

	AUTO_POOL struct pool pool = { 0 };
	AUTO_CLOSE int fd = message.entry.fd;
	struct stat st;
	path = name ? path : path_join(&pool, path, message.entry.name);
	name = name ?: message.entry.name;
	if (fstat(fd, &st) < 0)
		return fail(err, -errno, "receive %.600s", path);
	st.st_mode &= ~receiver->mask;
	if (receiver->to_host && is_worth_naming(&pool, path, &st) &&
	    receiver->risks.size < RISKS_BYTES_MAX)
		text_printf(&receiver->risks, "%s%.300s", receiver->risks.size > 0 ? ", " : "",
			    path);
	if (S_ISDIR(st.st_mode))
		return receive_folder(receiver, &st, folder_fd, name, path, err);
	status = make_file(fd, &st, folder_fd, name);
	return status < 0 ? fail(err, status, "write %.600s", path) : 0;
}

int copy_stream_receive(int channel_fd, int folder_fd, const char *name, const char *path,
			bool to_host, struct error *err)
{
	struct receiver receiver = { channel_fd, to_host, umask(0) };
	umask(receiver.mask);
	if (to_host && (strcasestr(path, "/.git/") || ends_with(path, "/.git")))
		text_printf(&receiver.risks, "%.300s", path);
	int status = receive_entry(&receiver, folder_fd, name, path, err);
	if (status < 0 && receiver.risks.size > 0)
		error_advise(
			err,
			"Look at what may have arrived before, since programs outside may run it: %s",
			receiver.risks.data);
	bool has_risks = status == 0 && receiver.risks.size > 0;
	if (has_risks)
		refuse(err,
		       "programs outside the sandbox may run what these say, so look at them first: %s",
		       receiver.risks.data);
	text_free(&receiver.risks);
	return has_risks ? 1 : status;
}
