/* What the supervisor tells hutch-engine, and that tells the guest. It holds no secret. */
#pragma once

#include "base/parcel.h"

#define ENGINE_PROGRAM "hutch-engine"
#define GUEST_PROGRAM "hutch-guest"

/* In the view. */
#define GUEST_PATH "/run/hutch/guest"
#define GUEST_MODULES_PATH "/run/hutch/modules"

/* Before a path in BRIEF_MOUNTS: where the guest takes it from. Its root is cached. */
enum graft {
	GRAFT_CACHED = 'c', /* the view, which changes there only when the host is upgraded */
	GRAFT_LIVE = 'l',   /* the view, asked anew each time */
	GRAFT_TEMP = 't',   /* its own memory, where files can have any owner */
};

enum brief_number {
	BRIEF_IS_VM,
	BRIEF_EMULATES,
	BRIEF_IS_LASTING,
	BRIEF_HAS_SUDO,
	BRIEF_HAS_NETWORK,
	BRIEF_UID,
	BRIEF_GID,
	BRIEF_UMASK,
	BRIEF_FILES, /* RLIMIT_NOFILE */
	BRIEF_FILES_MAX,
	BRIEF_CPUS,
	BRIEF_RAM_BYTES,
	BRIEF_MEMORY_BYTES, /* this and the next three are 0 for no limit */
	BRIEF_TASKS,
	BRIEF_TEMP_BYTES,
	BRIEF_BACKSTOP_MS, /* after the start, when to end a run that the supervisor has not */
	BRIEF_PATIENCE_S,  /* how long the guest may be silent */
	BRIEF_NUMBER_COUNT,
};

enum brief_path {
	BRIEF_ENGINE, /* QEMU or runsc */
	BRIEF_FILE_SERVER,
	BRIEF_KERNEL,
	BRIEF_MODULES,
	BRIEF_GUEST,
	BRIEF_PATH_COUNT,
};

enum brief_list {
	BRIEF_MOUNTS, /* in order */
	BRIEF_HOST_PORTS,
	BRIEF_PUBLISHED,
	BRIEF_LIST_COUNT,
};

struct brief {
	uint64_t numbers[BRIEF_NUMBER_COUNT];
	const char *paths[BRIEF_PATH_COUNT]; /* on the host; or NULL */
	struct strings lists[BRIEF_LIST_COUNT];
};

/* With MESSAGE_BRIEF. */
enum brief_fd {
	BRIEF_PARCEL,
	BRIEF_SAVED_BOOT, /* the guest's memory, and after that QEMU's state */
	BRIEF_DISK,
};

void brief_pack(const struct brief *brief, struct text *out);
bool brief_unpack(struct pool *pool, const struct text *text, struct brief *brief);
