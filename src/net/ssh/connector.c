#include "net/ssh/connector.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/program.h"

#define ANY_PHASE 1
#define REST_MS 50 /* after a failure to accept, which might else repeat at once */

struct pair_message {
	int kind;
	MESSAGE_BODY struct ssh_pair pair;
};

static const struct message_rule RULES[] = { { ANY_PHASE, MESSAGE_OF(ssh_pair, 2) } };
static const struct protocol PROTOCOL = { RULES, COUNT_OF(RULES), sizeof(struct pair_message) };

int ssh_pair_receive(int channel_fd, struct ssh_pair *pair)
{
	struct pair_message message;
	int status = channel_receive(channel_fd, &PROTOCOL, ANY_PHASE, &message);
	if (status == 0)
		*pair = message.pair;
	return status;
}

int ssh_connect(const char *agent_path)
{
	struct sockaddr_un address = { AF_UNIX };
	if (strlen(agent_path) >= sizeof(address.sun_path))
		return -ENAMETOOLONG;
	memcpy(address.sun_path, agent_path, strlen(agent_path));
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return -errno;
	return take_fd(&fd);
}

/* Returns false once the broker is gone. */
static bool serve_one(int listener_fd, int channel_fd, const char *agent_path)
{
	struct pollfd waits[] = { { channel_fd, 0 }, { listener_fd, POLLIN } };
	if (poll(waits, COUNT_OF(waits), -1) < 0)
		return errno == EINTR;
	if (waits[0].revents)
		return false;
	AUTO_CLOSE int client_fd = accept4(listener_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (client_fd < 0)
		return poll(waits, 1, REST_MS) <= 0;
	AUTO_CLOSE int agent_fd = ssh_connect(agent_path);
	const struct pair_message message = { .pair = { client_fd, agent_fd < 0 ? -1 : agent_fd,
							agent_fd < 0 ? agent_fd : 0 } };
	return channel_send(channel_fd, &PROTOCOL, &message, -1) != -EPIPE;
}

struct connector {
	int listener_fd;
	const char *agent_path;
};

static void serve(const void *context, int channel_fd)
{
	const struct connector *connector = context;
	while (serve_one(connector->listener_fd, channel_fd, connector->agent_path))
		continue;
}

int ssh_connector_start(int listener_fd, const char *agent_path, int *channel_fd, struct error *err)
{
	AUTO_CLOSE int socket_fd = listener_fd;
	int pidfd = program_fork_server(serve, &(struct connector){ socket_fd, agent_path },
					socket_fd, channel_fd);
	return pidfd < 0 ? fail(err, pidfd, "lend your ssh-agent") : pidfd;
}
