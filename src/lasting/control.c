#include "lasting/control.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/lists.h"

#define DESCRIBE_MS 2000

/* The state folder's own path may be too long for a socket. */
static struct sockaddr_un address_of(const struct layer *layer)
{
	struct sockaddr_un address = { AF_UNIX };
	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" CONTROL_SOCKET,
		 layer->fd);
	return address;
}

int control_listen(const struct layer *layer, struct error *err)
{
	struct sockaddr_un address = address_of(layer);
	unlinkat(layer->fd, CONTROL_SOCKET, 0);
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, SOMAXCONN) < 0)
		return fail(err, -errno, "create a socket in %s", layer->path);
	return take_fd(&fd);
}

static int refuse_stopped(const struct layer *layer, struct error *err)
{
	fail_saying(
		err, -ECONNREFUSED,
		"the sandbox '%s' is not running ('hutch log %s' says why). To start it: hutch start %s",
		layer->name, layer->name, layer->name);
	return error_classify(err, ERROR_STOPPED);
}

int control_connect(const struct layer *layer, struct error *err)
{
	struct sockaddr_un address = address_of(layer);
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		return take_fd(&fd);
	return errno == ENOENT || errno == ECONNREFUSED
		       ? refuse_stopped(layer, err)
		       : fail(err, -errno, "reach the sandbox '%s'", layer->name);
}

bool control_is_running(const struct layer *layer)
{
	AUTO_CLOSE int fd = control_connect(layer, &(struct error){ 0 });
	return fd >= 0;
}

static bool shares_namespace(pid_t pid, const char *kind)
{
	struct stat ours, theirs;
	char own[32], other[48];
	snprintf(own, sizeof(own), "/proc/self/ns/%s", kind);
	snprintf(other, sizeof(other), "/proc/%d/ns/%s", pid, kind);
	return stat(other, &theirs) == 0 && stat(own, &ours) == 0 && ours.st_ino == theirs.st_ino;
}

/* A sandbox with another state folder may have been given this one. It has a pid namespace of its
 * own. A broker shares our network, but not our user namespace, or not our user. */
bool control_is_user(int fd, bool from_afar)
{
	struct ucred peer = { 0 };
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) < 0 ||
	    (peer.uid != geteuid() && peer.uid != 0))
		return false;
	if (peer.pid == 0)
		return from_afar;
	return shares_namespace(peer.pid, "pid") &&
	       (from_afar || shares_namespace(peer.pid, "user"));
}

int control_describe(struct pool *pool, int fd, struct strings *parts)
{
	AUTO_CLOSE int taken = fd;
	int status = taken < 0 ? taken
			       : server_send(taken, (struct server_message){ TO_SERVER_DESCRIBE });
	if (status == 0 && poll(&(struct pollfd){ taken, POLLIN }, 1, DESCRIBE_MS) <= 0)
		return -EAGAIN;
	struct server_message answer;
	if (status < 0 || (status = server_receive(taken, CLIENT_AWAITS_DESCRIPTION, &answer)) < 0)
		return status;
	status = answer.kind == FROM_SERVER_DESCRIPTION
			 ? lists_read(pool, answer.description.lists_fd, parts,
				      DESCRIPTION_PART_COUNT)
			 : -EPERM;
	server_close_fds(&answer);
	return status;
}

/* A server drops a request that it can't read. */
int control_explain_silence(const struct layer *layer, struct error *err)
{
	if (!control_is_running(layer))
		return refuse_stopped(layer, err);
	return refuse(
		err,
		"the sandbox '%s' gave no answer. If another version of hutch started it, stop it, and start it again",
		layer->name);
}

int control_ask(const struct layer *layer, int fd, const struct server_message *request,
		enum server_phase phase, struct server_message *answer, struct error *err)
{
	int status = request ? server_send(fd, *request) : 0;
	if (status >= 0 || status == -EPIPE || status == -ECONNRESET)
		status = server_receive(fd, phase, answer);
	if (status == -EPIPE)
		return request ? control_explain_silence(layer, err) : refuse_stopped(layer, err);
	if (status < 0)
		return fail(err, status, "reach the sandbox '%s'", layer->name);
	if (answer->kind != FROM_SERVER_FAILED)
		return 0;

	/* The server's errno stays behind, or it could pass for one about this connection. */
	return refuse_as(err, answer->failed.error.kind, "%s", answer->failed.error.text);
}

int control_mark_paused(const struct layer *layer, bool is_paused)
{
	if (is_paused)
		return mknodat(layer->fd, CONTROL_PAUSED, S_IFREG | 0600, 0) == 0 || errno == EEXIST
			       ? 0
			       : -errno;
	return unlinkat(layer->fd, CONTROL_PAUSED, 0) == 0 || errno == ENOENT ? 0 : -errno;
}

static bool is_marked_paused(const struct layer *layer)
{
	return faccessat(layer->fd, CONTROL_PAUSED, F_OK, 0) == 0;
}

const char *control_state(const struct layer *layer)
{
	if (!control_is_running(layer))
		return "stopped";
	return is_marked_paused(layer) ? "paused" : "running";
}

int control_suspend(const struct layer *layer, bool suspends, struct error *err)
{
	if (!suspends && !is_marked_paused(layer))
		return 0;
	AUTO_CLOSE int fd = control_connect(layer, err);
	struct server_message request = { suspends ? TO_SERVER_SUSPEND : TO_SERVER_CONTINUE },
			      answer;
	return fd < 0 ? fd : control_ask(layer, fd, &request, CLIENT_AWAITS_DONE, &answer, err);
}

/* A server of any version stops on SIGTERM. */
static int stop(const struct layer *layer, int connection_fd, enum server_message_kind kind,
		struct result *result, struct error *err)
{
	AUTO_CLOSE int fd = connection_fd;
	if (fd < 0)
		return fd == -ECONNREFUSED ? 0 : fd;
	struct ucred server = { 0 };
	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &server, &(socklen_t){ sizeof(server) });
	AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, server.pid, 0);

	struct server_message answer = { 0 };
	int status = control_ask(layer, fd, &(struct server_message){ kind }, CLIENT_AWAITS_RESULT,
				 &answer, err);
	if (status == 0) {
		result_read(result, answer.result.result_fd);
		server_close_fds(&answer);
	} else if (syscall(SYS_pidfd_send_signal, pidfd, SIGTERM, NULL, 0) < 0 &&
		   status != -ECONNREFUSED) {
		return status;
	}
	while (pidfd >= 0 && poll(&(struct pollfd){ pidfd, POLLIN }, 1, -1) < 0 && errno == EINTR)
		continue;
	return 0;
}

int control_stop(const struct layer *layer, struct result *result, struct error *err)
{
	return stop(layer, control_connect(layer, err), TO_SERVER_STOP, result, err);
}

int control_stop_at(const struct layer *layer, int connection_fd, struct result *result,
		    struct error *err)
{
	return stop(layer, connection_fd, TO_SERVER_STOP, result, err);
}

int control_stop_to_remove(const struct layer *layer, struct result *result, struct error *err)
{
	return stop(layer, control_connect(layer, err), TO_SERVER_STOP_TO_REMOVE, result, err);
}

int control_borrow(struct layer *layer, enum server_message_kind kind, struct error *err)
{
	AUTO_CLOSE int fd = control_connect(layer, err);
	struct server_message request = { kind }, answer = { 0 };
	if (fd < 0 || control_ask(layer, fd, &request, CLIENT_AWAITS_LOCK, &answer, err) < 0)
		return err->code;
	if (answer.lock.layer_fd >= 0) {
		close_fd(&layer->fd);
		layer->fd = answer.lock.layer_fd;
	}
	return take_fd(&fd);
}

bool control_still_lends(int fd)
{
	return fd < 0 || poll(&(struct pollfd){ fd, POLLIN }, 1, 0) == 0;
}

int control_give_back(const struct layer *layer, int *fd, struct error *err)
{
	AUTO_CLOSE int taken = take_fd(fd);
	if (taken < 0)
		return 0;
	shutdown(taken, SHUT_WR);
	struct server_message answer;
	if (control_ask(layer, taken, NULL, CLIENT_AWAITS_DONE, &answer, err) < 0)
		return error_prefix(err, "the sandbox '%s' did not go on afterwards", layer->name);
	return 0;
}
