/*
 * --disk counts from a sandbox's start, and a client can restart or fork one. So the server also
 * bounds what a sandbox has gained since its template. Without --disk, these do nothing.
 */
#pragma once

#include "front/serve/server.h"

/* Records what a sandbox holds that has just been made from a template. */
int quota_begin(const struct server *server, struct sandbox *sandbox, struct error *err);

/* For a sandbox whose files no client can change meanwhile. */
int quota_check(const struct server *server, const struct sandbox *sandbox, struct error *err);
