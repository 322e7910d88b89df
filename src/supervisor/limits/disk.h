/*
 * How much the writable host folders have grown. A walk gives the answer; between walks, the free
 * space of their file systems says cheaply when another is due. The folders are hostile.
 *
 * A run must also leave a reserve free on each of those file systems. Nothing is
 * walked until free space nears that, and growth is counted from then on.
 */
#pragma once

#include "base/error.h"
#include "init/layout.h"
#include "result/result.h"

/* The workspace, its git folder, each grant and kept folder, home, the root, the caches' layer,
 * and two outputs. */
#define DISK_PLACES_MAX (POLICY_GRANTS_MAX + POLICY_KEEPS_MAX + 7)

#define DISK_RESERVE_BYTES_MAX (4096 * MIB)

struct disk_survey {
	uint64_t bytes;
	bool is_partial; /* the command can write in a folder that we can't look into */
	uint64_t free_bytes;
};

struct disk_space {
	uint64_t total_bytes;
	uint64_t free_bytes;  /* for an ordinary user; less, if it `lacks_inodes` */
	uint64_t inode_bytes; /* the total, divided among the inodes */
	bool lacks_inodes;    /* they would run out before the space does */
};

struct disk_place {
	int fd;
	bool is_counted;
	uint64_t reserve_bytes;
	uint64_t entry_bytes; /* the least that a file counts for */
};

/* How the places stand to their reserves. */
struct disk_outlook {
	uint64_t room_bytes;    /* that can be written before there is more to do */
	uint64_t reserve_bytes; /* one that has been cut into; or 0 */
	bool lacks_inodes;      /* there */
	bool must_count_afresh; /* other places are near their reserves than before */
};

struct disk_meter {
	struct disk_place places[DISK_PLACES_MAX];
	size_t count;
	int users_fd; /* the user namespace to look from, if files may have other owners; or -1 */
	struct disk_survey first, last;
	uint64_t growth_bytes; /* as of the last walk */
	uint64_t next_walk_ms;
	uint64_t allowance_bytes; /* growth that is too little to be blamed for a lost reserve */
};

/* Has `fill` write `size` bytes at `out`, with the capabilities of the meter's user namespace.
 * Returns whether it did. */
bool disk_look_with_rights(const struct disk_meter *meter,
			   void (*fill)(const void *argument, void *out), const void *argument,
			   void *out, size_t size);

/* Of the file system that `fd` is on. */
int disk_space(int fd, struct disk_space *space);

/* What a run that starts with this much space must leave free. */
uint64_t disk_reserve_bytes(const struct disk_space *space);

/* Sets the outcome. */
void disk_note_lost_reserve(uint64_t reserve_bytes, bool lacks_inodes, struct result *result);

/* Walks nothing. Unless it `keeps_reserves`, every place is counted. */
int disk_open(struct disk_meter *meter, const struct layout *layout, int users_fd,
	      bool keeps_reserves, struct error *err);

/* Has a meter that keeps reserves take one more folder. */
int disk_add_reserve(struct disk_meter *meter, const char *path, struct error *err);
void disk_close(struct disk_meter *meter);

/* Looks at free space alone, and has the places counted that are near their reserves. */
struct disk_outlook disk_check_reserves(struct disk_meter *meter);

/* Walks the counted places, for the measure that growth starts from. */
void disk_begin_count(struct disk_meter *meter, uint64_t unlinked_bytes);

/* Whether growth may have passed `room_bytes`, so that it is time to call disk_measure(). */
bool disk_is_due(const struct disk_meter *meter, uint64_t room_bytes);

/*
 * The growth so far. `unlinked_bytes` is what deleted files still hold. If that figure is
 * `incomplete`, or folders have been closed to us, all space that has gone counts as the run's.
 */
uint64_t disk_measure(struct disk_meter *meter, uint64_t unlinked_bytes, bool incomplete);
