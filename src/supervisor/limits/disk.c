#include "supervisor/limits/disk.h"

#include <limits.h>
#include <sched.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/helper.h"
#include "base/path.h"

#define DEPTH_MAX 128
#define ENTRY_BYTES_MIN 512 /* an empty file takes an inode, which can run out too */

/* Others may free space as fast as the run fills it, so there is a walk now and then regardless. */
#define WALK_EVERY_MS 1000
#define WALK_SHARE_OF_TIME 20 /* a twentieth */

#define RESERVE_SHARE_OF_TOTAL 10
#define RESERVE_SHARE_OF_FREE 3
#define ALLOWANCE_SHARE_OF_FREE 4
#define ALLOWANCE_BYTES_MIN (64 * KIB)

int disk_space(int fd, struct disk_space *space)
{
	struct statvfs fs;
	*space = (struct disk_space){ 0 };
	if (fstatvfs(fd, &fs) < 0)
		return -errno;
	space->total_bytes = (uint64_t)fs.f_blocks * fs.f_frsize;
	space->free_bytes = (uint64_t)fs.f_bavail * fs.f_frsize;
	space->inode_bytes = fs.f_files > 0 ? space->total_bytes / fs.f_files : 0;
	space->lacks_inodes =
		space->inode_bytes > 0 && fs.f_favail * space->inode_bytes < space->free_bytes;
	if (space->lacks_inodes)
		space->free_bytes = fs.f_favail * space->inode_bytes;
	return 0;
}

uint64_t disk_reserve_bytes(const struct disk_space *space)
{
	return min_u64(min_u64(space->total_bytes / RESERVE_SHARE_OF_TOTAL, DISK_RESERVE_BYTES_MAX),
		       space->free_bytes / RESERVE_SHARE_OF_FREE);
}

void disk_note_lost_reserve(uint64_t reserve_bytes, bool lacks_inodes, struct result *result)
{
	uint64_t unit = reserve_bytes >= MIB ? MIB : 1;
	result_end(result, OUTCOME_DISK_FULL,
		   "disk full: the run was filling the last %s of a disk, which stay free by "
		   "default. Make room, or give --disk none",
		   lacks_inodes ? "inodes"
				: units_format(UNIT_BYTES, reserve_bytes / unit * unit).text);
}

struct look {
	int users_fd;
	void (*fill)(const void *argument, void *out);
	const void *argument;
	void *out;
};

static int take_look(void *context, struct error *err)
{
	const struct look *look = context;
	if (look->users_fd >= 0 && setns(look->users_fd, CLONE_NEWUSER) < 0)
		return fail(err, -errno, "enter the sandbox's user namespace");
	look->fill(look->argument, look->out);
	return 0;
}

bool disk_look_with_rights(const struct disk_meter *meter,
			   void (*fill)(const void *argument, void *out), const void *argument,
			   void *out, size_t size)
{
	struct look look = { meter->users_fd, fill, argument, out };
	struct error ignored;
	if (meter->users_fd < 0)
		return take_look(&look, &ignored) == 0;
	return helper_run((struct helper){ take_look, &look, .out = out, .out_size = size },
			  &ignored) == 0;
}

static void count_entry(const struct disk_place *place, const struct stat *st,
			struct disk_survey *survey)
{
	uint64_t names = S_ISDIR(st->st_mode) ? 1 : max_u64(st->st_nlink, 1);
	survey->bytes += max_u64((uint64_t)st->st_blocks * S_BLKSIZE / names, place->entry_bytes);
}

static void walk(const struct disk_place *place, int parent_fd, const char *name, int depth,
		 struct disk_survey *survey)
{
	AUTO_DIR struct dir dir;
	bool blocked = dir_open(&dir, parent_fd, name) == 0 && depth > DEPTH_MAX;
	for (const char *child; !blocked && (child = dir_next(&dir));) {
		struct stat st;
		if (fstatat(dir.fd, child, &st, AT_SYMLINK_NOFOLLOW) < 0) {
			blocked = errno == EACCES;
			continue;
		}
		count_entry(place, &st, survey);
		if (S_ISDIR(st.st_mode))
			walk(place, dir.fd, child, depth + 1, survey);
	}
	/* A folder that is someone else's, and closed to us, is closed to the command too. */
	struct stat st;
	if (dir.error == -EACCES && fstatat(parent_fd, name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
	    st.st_uid != geteuid() && faccessat(parent_fd, name, X_OK, 0) < 0)
		return;
	survey->is_partial |= blocked || (dir.error < 0 && dir.error != -ENOENT);
}

/* --disk may reach into the blocks that are set aside for root. A reserve is met before those. */
static uint64_t place_free_bytes(const struct disk_place *place)
{
	struct disk_space space;
	struct statvfs fs;
	if (place->reserve_bytes > 0)
		return disk_space(place->fd, &space) < 0 ? 0 : space.free_bytes;
	return fstatvfs(place->fd, &fs) < 0 ? 0 : (uint64_t)fs.f_bfree * fs.f_frsize;
}

static uint64_t free_bytes(const struct disk_meter *meter)
{
	dev_t seen[DISK_PLACES_MAX];
	size_t seen_count = 0;
	uint64_t total = 0;
	for (size_t i = 0; i < meter->count; i++) {
		struct stat st;
		if (!meter->places[i].is_counted || fstat(meter->places[i].fd, &st) < 0)
			continue;
		size_t at = 0;
		while (at < seen_count && seen[at] != st.st_dev)
			at++;
		if (at == seen_count) {
			seen[seen_count++] = st.st_dev;
			total += place_free_bytes(&meter->places[i]);
		}
	}
	return total;
}

static void walk_all(const void *argument, void *survey)
{
	const struct disk_meter *meter = argument;
	for (size_t i = 0; i < meter->count; i++) {
		struct stat st;
		const struct disk_place *place = &meter->places[i];
		if (!place->is_counted || fstat(place->fd, &st) < 0)
			continue;
		count_entry(place, &st, survey);
		if (S_ISDIR(st.st_mode))
			walk(place, place->fd, ".", 0, survey);
	}
}

static void survey_all(struct disk_meter *meter)
{
	uint64_t start_ms = clock_now_ms();
	meter->last = (struct disk_survey){ .free_bytes = free_bytes(meter) };
	if (!disk_look_with_rights(meter, walk_all, meter, &meter->last, sizeof(meter->last)))
		meter->last.is_partial = true;
	uint64_t end_ms = clock_now_ms();
	meter->next_walk_ms =
		end_ms + max_u64(WALK_EVERY_MS, (end_ms - start_ms) * WALK_SHARE_OF_TIME);
}

/* Whether a walk of the writable shares, other than `self`, comes across `path`. */
static bool is_walked(const struct layout *layout, const struct step *self, const char *path)
{
	for (const struct step *step = layout->steps; step < layout->steps + layout->count; step++)
		if (step != self && step_is_writable_share(step) && !step->is_layered &&
		    path_within(path, step->source) &&
		    (!self || step < self || !same(path, step->source)))
			return true;
	return false;
}

/* Output that the launcher has sent to a file is written by the run too. */
static void add_output(struct disk_meter *meter, const struct layout *layout, int fd)
{
	struct stat st, other;
	if (fstat(fd, &st) < 0 || !S_ISREG(st.st_mode))
		return;
	if (meter->count > 0 && fstat(meter->places[meter->count - 1].fd, &other) == 0 &&
	    other.st_dev == st.st_dev && other.st_ino == st.st_ino)
		return;

	char path[PATH_MAX] = "";
	const char *link = fd == STDOUT_FILENO ? "/proc/self/fd/1" : "/proc/self/fd/2";
	if (readlink(link, path, sizeof(path) - 1) > 0 && is_walked(layout, NULL, path))
		return;
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (copy >= 0)
		meter->places[meter->count++].fd = copy;
}

static int size_up(struct disk_place *place, bool keeps_reserve, struct error *err)
{
	struct disk_space space = { 0 };
	int status = keeps_reserve ? disk_space(place->fd, &space) : 0;
	if (status < 0)
		return fail(err, status, "measure the free disk space");
	place->is_counted = !keeps_reserve;
	place->reserve_bytes = disk_reserve_bytes(&space);
	place->entry_bytes = max_u64(space.inode_bytes, ENTRY_BYTES_MIN);
	return 0;
}

int disk_open(struct disk_meter *meter, const struct layout *layout, int users_fd,
	      bool keeps_reserves, struct error *err)
{
	meter->count = 0;
	meter->users_fd = users_fd;
	bool has_caches = false; /* they have one layer */
	for (const struct step *step = layout->steps; step < layout->steps + layout->count;
	     step++) {
		bool is_own =
			step_own_folder(step) && (step->kind == STEP_KEPT || step == layout->steps);
		if (step_is_cache(step) && step->layer && !has_caches)
			is_own = has_caches = true;
		if (!is_own &&
		    (!step_is_writable_share(step) || is_walked(layout, step, step->source)))
			continue;
		int fd = meter->count + 2 < DISK_PLACES_MAX
				 ? open_exact(AT_FDCWD, step->layer ?: step->source, O_PATH)
				 : -EMFILE;
		if (fd < 0)
			return fail(err, fd, "measure %s for --disk", step->source);
		meter->places[meter->count++].fd = fd;
	}
	add_output(meter, layout, STDOUT_FILENO);
	add_output(meter, layout, STDERR_FILENO);
	for (size_t i = 0; i < meter->count; i++)
		if (size_up(&meter->places[i], keeps_reserves, err) < 0)
			return err->code;
	return 0;
}

int disk_add_reserve(struct disk_meter *meter, const char *path, struct error *err)
{
	int fd = meter->count < DISK_PLACES_MAX ? open_exact(AT_FDCWD, path, O_PATH) : -EMFILE;
	if (fd < 0)
		return fail(err, fd, "measure the free space of %s", path);
	meter->places[meter->count].fd = fd;
	return size_up(&meter->places[meter->count++], true, err);
}

struct disk_outlook disk_check_reserves(struct disk_meter *meter)
{
	struct disk_outlook outlook = { .room_bytes = UINT64_MAX };
	uint64_t least_free_bytes = UINT64_MAX;
	for (struct disk_place *place = meter->places; place < meter->places + meter->count;
	     place++) {
		struct disk_space space;
		uint64_t reserve = place->reserve_bytes;
		if (reserve == 0 || disk_space(place->fd, &space) < 0)
			continue;

		/* It stays near a little longer, so that hovering doesn't cost a walk each time. */
		bool is_near =
			space.free_bytes < 2 * reserve + (place->is_counted ? reserve / 2 : 0);
		outlook.must_count_afresh |= is_near != place->is_counted;
		place->is_counted = is_near;
		if (is_near)
			least_free_bytes = min_u64(least_free_bytes, space.free_bytes);

		uint64_t mark = is_near ? reserve : 2 * reserve;
		if (space.free_bytes < reserve) {
			outlook.reserve_bytes = reserve;
			outlook.lacks_inodes |= space.lacks_inodes;
			mark = 0;
		}
		outlook.room_bytes = min_u64(outlook.room_bytes, space.free_bytes - mark);
	}
	if (outlook.must_count_afresh)
		meter->allowance_bytes =
			max_u64(least_free_bytes / ALLOWANCE_SHARE_OF_FREE, ALLOWANCE_BYTES_MIN);
	return outlook;
}

void disk_begin_count(struct disk_meter *meter, uint64_t unlinked_bytes)
{
	survey_all(meter);
	meter->first = meter->last;
	meter->first.bytes += unlinked_bytes;
	meter->growth_bytes = 0;
}

void disk_close(struct disk_meter *meter)
{
	while (meter->count > 0)
		close_fd(&meter->places[--meter->count].fd);
}

bool disk_is_due(const struct disk_meter *meter, uint64_t room_bytes)
{
	return meter->count > 0 &&
	       (clock_now_ms() >= meter->next_walk_ms ||
		meter->growth_bytes + excess(meter->last.free_bytes, free_bytes(meter)) >
			room_bytes);
}

uint64_t disk_measure(struct disk_meter *meter, uint64_t unlinked_bytes, bool incomplete)
{
	survey_all(meter);
	meter->growth_bytes = excess(meter->last.bytes + unlinked_bytes, meter->first.bytes);
	if (incomplete || meter->last.is_partial)
		meter->growth_bytes = max_u64(meter->growth_bytes, excess(meter->first.free_bytes,
									  meter->last.free_bytes));
	return meter->growth_bytes;
}
