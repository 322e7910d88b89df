/* The host's side of what the tiers that have a guest share. */
#pragma once

#include "plan/core/builder.h"
#include "tiers/guest/config.h"

#define GUEST_ENGINE_THREADS 256
#define GUEST_GUIDE                                                                                \
	"It has a kernel of its own. File watchers don't hear of the user's edits: poll.\n"

struct supervisor;

/* A plan's `tier.state`. */
struct guest_plan {
	struct guest_config config; /* its paths and its mounts */
	const char *engine_path;
};

/* A supervisor's `parts.tier`. */
struct guest_run {
	struct guest_config config;
	int saved_boot_fd, disk_fd; /* of a VM, until the engine has them */
};

/* plan.c */

/* The first of these that is a program for anyone; or NULL. Never search PATH for a boundary. */
#define GUEST_FIND(...) guest_find_program((const char *const[]){ __VA_ARGS__, NULL })
const char *guest_find_program(const char *const *paths);

int guest_refuse_missing(const char *tier, const char *what, const char *package,
			 struct error *err);

/* `find` fills in the paths of the host's programs and files, or says what is missing. */
int guest_plan_begin(struct plan *plan,
		     int (*find)(struct pool *pool, struct guest_config *config, struct error *err),
		     struct error *err);

void guest_plan_base(struct plan *plan);

/* Shows a file or folder of the tier's own. */
int guest_plan_share(struct plan *plan, const char *source, const char *path, struct error *err);

/* Plans the engine root, which gets the step `extra` too, unless that is NULL. */
int guest_plan_finish(struct plan *plan, const struct step *extra, struct error *err);

/* launch.c */

int guest_prepare(struct supervisor *supervisor, struct error *err);

/* Has the engine pass on the connections of --host-port and --publish, as they are now. */
void guest_list_ports(struct supervisor *supervisor);

/* The descriptors stay ours, and may be -1. */
int guest_send_config(int channel_fd, const struct guest_config *config, int saved_boot_fd,
		      int disk_fd, struct error *err);

int guest_start(struct supervisor *supervisor, struct error *err);
void guest_close(struct supervisor *supervisor);
