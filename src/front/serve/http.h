/* Takes requests from libmicrohttpd, checks the key, and finds each one's route. */
#pragma once

#include "front/serve/server.h"

/* Serves on threads of its own from now on. */
int http_start(struct server *server, int listen_fd, struct error *err);
