/* Where the ssh-agent that --ssh lends is reached inside. */
#pragma once

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/error.h"

#define AGENT_SOCKET_PATH "/run/ssh-agent"
#define AGENT_SOCKET_ADDRESS                                                                       \
	((const struct sockaddr *)&(struct sockaddr_un){ AF_UNIX, AGENT_SOCKET_PATH })

/* For init, once Landlock binds it: that lets the command reach only the sandbox's own sockets. */
static inline int agent_socket_listen(int *fd, struct error *err)
{
	*fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (*fd < 0 || bind(*fd, AGENT_SOCKET_ADDRESS, sizeof(struct sockaddr_un)) < 0 ||
	    chmod(AGENT_SOCKET_PATH, 0666) < 0 || listen(*fd, SOMAXCONN) < 0)
		return fail(err, -errno, "listen at " AGENT_SOCKET_PATH);
	return 0;
}
