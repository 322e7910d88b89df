/*
 * How much the writable host folders have grown. A walk gives the answer; between walks, the free
 * space of their file systems says cheaply when another is due. The folders are hostile.
 */
#pragma once

#include "base/error.h"
#include "confine/layout.h"
#include "policy/policy.h"

/* The workspace, its git folder, each grant and kept folder, home, the root, and two outputs. */
#define DISK_PLACES_MAX (POLICY_GRANTS_MAX + POLICY_KEEPS_MAX + 6)

struct disk_survey {
	uint64_t bytes;
	bool is_partial; /* the command can write in a folder that we can't look into */
	uint64_t free_bytes;
};

struct disk_meter {
	int fds[DISK_PLACES_MAX];
	size_t count;
	int users_fd; /* the user namespace to look from, if files may have other owners; or -1 */
	struct disk_survey first, last;
	uint64_t growth_bytes; /* as of the last walk */
	uint64_t next_walk_ms;
};

/* Takes the first measure, which walks every writable share. */
int disk_open(struct disk_meter *meter, const struct layout *layout, int users_fd,
	      struct error *err);
void disk_close(struct disk_meter *meter);

/* Whether growth may have passed `room_bytes`, so that it is time to call disk_measure(). */
bool disk_is_due(const struct disk_meter *meter, uint64_t room_bytes);

/*
 * The growth so far. `nameless_bytes` is what deleted files still hold. If that figure is
 * `incomplete`, or folders have been closed to us, all space that has gone counts as the run's.
 */
uint64_t disk_measure(struct disk_meter *meter, uint64_t nameless_bytes, bool incomplete);
