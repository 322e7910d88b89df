/*
 * A broker can't open a Unix socket. So a fork of the supervisor accepts each connection to the
 * agent's socket inside, makes one to the user's agent, and hands both over. It reads from no one.
 */
#pragma once

#include "base/channel.h"

/* Takes over the socket. It ends when the broker closes `*channel_fd`. Returns a pidfd. */
int ssh_connector_start(int listener_fd, const char *agent_path, int *channel_fd,
			struct error *err);

/* Returns a socket that doesn't block, or a negative errno. */
int ssh_connect(const char *agent_path);

struct ssh_pair {
	int client_fd, agent_fd;
	int error; /* why there is no `agent_fd` */
};

/* For the broker. */
int ssh_pair_receive(int channel_fd, struct ssh_pair *pair);
