#include "lasting/control_run.h"

#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/random.h"
#include "lasting/control.h"
#include "lasting/update_live.h"
#include "policy/paths.h"
#include "supervisor/spare.h"

#define NAME_PREFIX "run-"
#define NAME_RANDOM_BYTES 3
#define NAME_SIZE (strlen(NAME_PREFIX) + 2 * (size_t)NAME_RANDOM_BYTES)
#define NAME_ATTEMPTS 4
#define SOCKETS_BYTES_MAX (64 * MIB)
#define REQUEST_MS 5000 /* a client that says nothing holds up the others for so long */

struct run_server {
	int listen_fd, client_fd;
	uint64_t client_ends_ms;
	struct recipe recipe;
};

static const char *socket_prefix(struct pool *pool)
{
	const char *folder = paths_state_folder(pool, paths_home(pool));
	return pool_printf(pool, "hutch/%.32s/",
			   plan_digest(pool, &(struct strings){ &folder, 1 }));
}

static socklen_t address_of(struct pool *pool, const char *name, struct sockaddr_un *address)
{
	*address = (struct sockaddr_un){ AF_UNIX };
	snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1, "%s%s", socket_prefix(pool),
		 name);
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 +
			   strlen(address->sun_path + 1));
}

static int open_socket(void)
{
	return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

int run_connect(const char *name)
{
	AUTO_POOL struct pool pool = { 0 };
	struct sockaddr_un address;
	socklen_t size = address_of(&pool, name, &address);
	struct ucred peer = { 0 };
	AUTO_CLOSE int fd = open_socket();
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, size) < 0 ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) < 0 ||
	    peer.uid != geteuid() || fcntl(fd, F_SETFL, 0) < 0)
		return -ECONNREFUSED;
	return take_fd(&fd);
}

int run_describe(struct pool *pool, const char *name, struct strings *parts, struct error *err)
{
	int status = control_describe(pool, run_connect(name), parts);
	if (status == -EAGAIN)
		return refuse_as(
			err, ERROR_BUSY,
			"the run '%s' doesn't answer. It may be suspended, or still starting",
			name);
	if (status == -EPIPE || status == -ECONNRESET)
		return refuse(
			err,
			"the run '%s' is ending, or takes no requests from this sandbox or container",
			name);
	return status < 0 ? fail(err, status, "reach the run '%s'", name) : 0;
}

int run_refuse_name(const char *name, struct error *err)
{
	AUTO_CLOSE int fd = after_prefix(name, NAME_PREFIX) ? run_connect(name) : -1;
	if (fd < 0)
		return 0;
	return refuse_as(
		err, ERROR_USAGE,
		"'%s' is a run, not a lasting sandbox, so only hutch update, log and stop take its name. For what it has changed: hutch diff, in its folder",
		name);
}

struct strings run_list(struct pool *pool)
{
	struct strings names = { 0 };
	AUTO_TEXT struct text sockets = { 0 };
	read_trusted("/proc/self/net/unix", SOCKETS_BYTES_MAX, &sockets);
	const char *prefix = pool_printf(pool, " @%s" NAME_PREFIX, socket_prefix(pool));
	for (const char *at = text_string(&sockets); !pool->failed && (at = strstr(at, prefix));) {
		at += strlen(prefix) - strlen(NAME_PREFIX);
		if (strcspn(at, "\n") == NAME_SIZE)
			strings_add_new(pool, &names, pool_copy(pool, at, NAME_SIZE));
	}
	strings_sort(&names);
	return names;
}

/* A run that gets no socket goes on without a name. */
static int listen_as(struct pool *pool, const char **name)
{
	AUTO_CLOSE int fd = open_socket();
	for (int i = 0; fd >= 0 && i < NAME_ATTEMPTS; i++) {
		const char *tried =
			pool_printf(pool, NAME_PREFIX "%s", random_hex(pool, NAME_RANDOM_BYTES));
		struct sockaddr_un address;
		socklen_t size = address_of(pool, tried, &address);
		if (!pool->failed && bind(fd, (struct sockaddr *)&address, size) == 0 &&
		    listen(fd, SOMAXCONN) == 0) {
			*name = tried;
			return take_fd(&fd);
		}
	}
	return -1;
}

static void accept_client(struct run_server *server)
{
	AUTO_CLOSE int fd = accept4(server->listen_fd, NULL, NULL, SOCK_CLOEXEC);
	if (fd < 0 || !control_is_user(fd, false)) {
		clock_sleep_ms(1);
		return;
	}
	server->client_fd = take_fd(&fd);
	server->client_ends_ms = clock_now_ms() + REQUEST_MS;
}

/* The client waits for this process to end. */
static void stop(struct supervisor *supervisor, int fd)
{
	if (!supervisor_is_ending(supervisor) && !supervisor->result->message) {
		result_end(supervisor->result, OUTCOME_CANCELLED,
			   "the run was ended by hutch stop");
		supervisor->result->exit_code += SIGTERM;
	}
	supervisor_stop(supervisor, SUPERVISOR_STOP_GRACE_MS);
	AUTO_CLOSE int result_fd = result_write(&(struct result){ 0 });
	server_send(fd, (struct server_message){ FROM_SERVER_RESULT, .result = { result_fd } });
}

static void serve_client(const struct updatable *sandbox, int fd)
{
	struct server_message request;
	struct error err;
	if (server_receive(fd, SERVER_AWAITS_REQUEST, &request) < 0)
		return;
	int status = 0;
	if (request.kind == TO_SERVER_STOP)
		stop(sandbox->supervisor, fd);
	else if (request.kind == TO_SERVER_UPDATE || request.kind == TO_SERVER_DESCRIBE)
		status = update_serve(sandbox, fd, &request, &err);
	else
		status = refuse(&err, "a run doesn't take that request");
	if (status < 0)
		server_send(fd, (struct server_message){ FROM_SERVER_FAILED, .failed = { err } });
	server_close_fds(&request);
}

/* Clients take turns. Returns false when the run is over. */
static bool take_turn(struct run_server *server, struct supervisor *supervisor,
		      struct policy *policy)
{
	bool has_client = server->client_fd >= 0;
	struct pollfd wait = { has_client ? server->client_fd : server->listen_fd, POLLIN };
	if (!supervisor_is_up(supervisor))
		wait.fd = -1;
	if (!supervisor_turn(supervisor, &wait, UINT64_MAX))
		return false;
	if (wait.revents && !has_client)
		accept_client(server);
	if (wait.revents && has_client) {
		server->recipe.folder = supervisor->plan->host.cwd ?: "/";
		serve_client(&(struct updatable){ supervisor, policy, &server->recipe }, wait.fd);
	}
	if (has_client && (wait.revents || clock_now_ms() >= server->client_ends_ms))
		close_fd(&server->client_fd);
	return true;
}

void run_serve(struct policy *policy, struct run_request request, struct result *result)
{
	AUTO_POOL struct pool pool = { 0 };
	struct run_server server = { listen_as(&pool, &request.name), -1,
				     .recipe.words = policy->words };
	struct supervisor supervisor;
	struct error err;
	int status = supervisor_begin(&supervisor, &request, result, &err);
	if (status == 0)
		status = request.spare ? spare_launch(&supervisor, &err)
				       : supervisor_launch(&supervisor, &err);
	while (status == 0 && take_turn(&server, &supervisor, policy))
		continue;
	close_fd(&server.client_fd);
	close_fd(&server.listen_fd);
	supervisor_end(&supervisor, status < 0 ? &err : NULL);
}
