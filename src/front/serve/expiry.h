/* Ends each sandbox on time, whether or not a server is running. */
#pragma once

#include "front/serve/server.h"

/*
 * Takes the node's folder for this server, and forks a process that stands in once the server has
 * gone, until the last sandbox has expired or another server comes. Call it before any thread.
 */
int expiry_take_over(struct server *server, int folder_fd, struct error *err);

/* Removes what an earlier server left unclaimed, and starts what a reboot has stopped. */
void expiry_recover(struct server *server);

/* Removes or pauses one that is locked, if it is due. */
int expiry_apply(struct server *server, struct sandbox *sandbox, struct error *err);

/* Starts a thread for each that is due. Returns whether any has yet to end. */
bool expiry_check(struct server *server);
