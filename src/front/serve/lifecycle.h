/* Makes, changes and removes sandboxes, through libhutch. Each `sandbox` is locked. */
#pragma once

#include "front/serve/server.h"

/* Makes an unclaimed one with the server's rules, and locks it. */
int lifecycle_make(struct server *server, const struct template *template, struct sandbox *sandbox,
		   struct error *err);

/* The same from another's files. It is stopped if that `is_snapshot`. */
int lifecycle_fork(struct server *server, const struct sandbox *source, bool is_snapshot,
		   struct sandbox *sandbox, struct error *err);

/* Gives it the rules that its config and the ceiling call for. That may take a restart. */
int lifecycle_set_rules(struct server *server, const struct sandbox *sandbox, struct error *err);

/* Someone may have stopped or removed it by hand. */
bool lifecycle_is_up(const struct server *server, const struct sandbox *sandbox);

int lifecycle_pause(struct sandbox *sandbox, bool keeps_memory, struct error *err);

/* Starts it, if a reboot or a limit has stopped it, or lets a paused one go on. */
int lifecycle_start(struct server *server, const struct sandbox *sandbox, struct error *err);

/* The same, and then it runs for at least that long, or for as long as the ceiling lets it. */
int lifecycle_resume(struct server *server, struct sandbox *sandbox, int64_t timeout_ms,
		     struct error *err);

/* If it fails, the sandbox stays unclaimed and due, so expiry_check() tries again. */
int lifecycle_remove(struct sandbox *sandbox, struct error *err);
