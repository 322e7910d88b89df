/*
 * A spare is a sandbox that is built and confined, and lacks only its command. It serves one run.
 * That run is planned as any other, with its survey and checkpoint, and gets the spare only if it
 * would have built the very same. So a spare saves time, and decides nothing.
 */
#pragma once

#include "init/spec.h"
#include "supervisor/request.h"

struct spare;
struct supervisor;

/* A template (see init/template.h), and what the host was like when it was made. */
struct spare_template;

/* Returns NULL if none can be made. `words` are the options that the sketch was drawn for. */
struct spare_template *spare_template_new(const char *const *words, const struct shared *sketch);

/* Call this before each fork that is to use it. Returns false if the host's mounts have changed. */
bool spare_template_lend(struct spare_template *template);

/* Takes NULL too. */
void spare_template_free(struct spare_template *template);

/*
 * Returns once init is ready, or NULL. A process has one at most, which lasts until its exit, as
 * the policy and the sketch must. `template` is the sketch's, or NULL.
 * The caller has blocked the signals that signals_take() does, and its streams are /dev/null.
 */
struct spare *spare_new(const struct policy *policy, const struct shared *sketch,
			const struct spare_template *template);

/*
 * As supervisor_launch(), for a request that has a spare, and pipes for its streams. If the spare
 * turns out not to fit, this calls the request's `start_over`.
 */
int spare_launch(struct supervisor *supervisor, struct error *err);

/* Removes the sandbox. After a run, only its mounts are left, with no process. Takes NULL too. */
void spare_remove(struct spare *spare);
