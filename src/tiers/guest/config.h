/* What the supervisor tells the engine, and that tells the guest. It holds no secret. */
#pragma once

#include "base/lists.h"

/* In the view. */
#define GUEST_PATH "/run/hutch/guest"
#define GUEST_MODULES_PATH "/run/hutch/modules"

/* Before a path in GUEST_MOUNTS: where the guest takes it from. Its root is cached. */
enum guest_mount {
	GUEST_MOUNT_CACHED = 'c', /* the view, which changes there only when the host is upgraded */
	GUEST_MOUNT_LIVE = 'l',   /* the view, asked anew each time */
	GUEST_MOUNT_TEMP = 't',   /* its own memory, where files can have any owner */
};

enum guest_number {

	GUEST_EMULATES,
	GUEST_IS_LASTING,
	GUEST_HAS_SUDO,
	GUEST_HAS_NETWORK,
	GUEST_UID,
	GUEST_GID,
	GUEST_UMASK,
	GUEST_FILES, /* RLIMIT_NOFILE */
	GUEST_FILES_MAX,
	GUEST_CPUS,
	GUEST_RAM_BYTES,
	GUEST_MEMORY_BYTES, /* this and the next three are 0 for no limit */
	GUEST_TASKS,
	GUEST_TEMP_BYTES,
	GUEST_BACKSTOP_MS, /* after the start, when to end a run that the supervisor has not */
	GUEST_TIMEOUT_S,   /* how long the guest may be silent */
	GUEST_NUMBER_COUNT,
};

enum guest_path {
	GUEST_ENGINE, /* QEMU or runsc */
	GUEST_FILE_SERVER,
	GUEST_KERNEL,
	GUEST_MODULES,
	GUEST_AGENT,
	GUEST_PATH_COUNT,
};

enum guest_list {
	GUEST_MOUNTS, /* in order */
	GUEST_HOST_PORTS,
	GUEST_PUBLISHED,
	GUEST_LIST_COUNT,
};

struct guest_config {
	uint64_t numbers[GUEST_NUMBER_COUNT];
	const char *paths[GUEST_PATH_COUNT]; /* on the host; or NULL */
	struct strings lists[GUEST_LIST_COUNT];
};

void guest_config_pack(const struct guest_config *config, struct text *out);
bool guest_config_unpack(struct pool *pool, const struct text *text, struct guest_config *config);
