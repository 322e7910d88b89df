/* The broker's part in --ssh: it carries messages between the sandbox and the user's agent, one at
 * a time, as agent.h decides, and logs that. */
#pragma once

#include "net/broker/broker.h"

/* Takes over the channel on which connections come; see connector.h. */
int ssh_proxy_start(struct broker *broker, int *channel_fd, struct error *err);
