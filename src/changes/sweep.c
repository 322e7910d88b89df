#include "changes/sweep.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/path.h"
#include "base/program.h"
#include "base/random.h"
#include "base/walk.h"
#include "changes/flatten.h"
#include "store/layer.h"
#include "store/turn.h"

/* No sandbox can have these names. */
#define TURN_SWEEPING ".sweeping"
#define TURN_NEXT ".sweeping next"

#define NICENESS 10

/* Past this, one sync of the whole file system is the cheaper. */
#define SYNCED_ENTRIES_MAX 1024

/* A command may hold a layer for a moment after its last user has gone. */
#define TRIES_MAX 4
#define RETRY_MS 100

int sweep_discard(const char *store, int folder_fd, const char *name)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *trash = path_join(&pool, store, SWEEP_TRASH),
		   *path = path_join(&pool, trash, random_hex(&pool, SEALED_ID_BYTES));
	if (pool.failed)
		return -ENOMEM;
	return (mkdir(trash, 0700) < 0 && errno != EEXIST) ||
			       renameat(folder_fd, name, AT_FDCWD, path) < 0
		       ? -errno
		       : 0;
}

/* Adds the names of the sealed layers beneath the one at `path`. It takes no lock. */
static bool follow_chain(const char *store, const char *path, json_t *found, bool is_sealed)
{
	AUTO_POOL struct pool pool = { 0 };
	json_auto_t *facts =
		records_load(AT_FDCWD, path_join(&pool, path, SEALED_FACTS), &(struct error){ 0 });
	const char *id = records_get(facts, SEALED_KEY);
	if (!id || !sealed_is_id(id))
		return facts && !id && !pool.failed && (!is_sealed || json_object_size(facts) > 0);
	const char *flat = pool_printf(&pool, "%s/" SEALED_FOLDER "/%s" SEALED_FLAT, store, id);
	struct stat st;
	int status = stat_exact(AT_FDCWD, flat, &st);
	path = status == 0 ? flat : pool_printf(&pool, "%s/" SEALED_FOLDER "/%s", store, id);
	if (pool.failed || (status < 0 && status != -ENOENT))
		return false;
	return json_object_get(found, path_name(path)) ||
	       (json_object_set_new(found, path_name(path), json_true()) == 0 &&
		follow_chain(store, path, found, true));
}

static bool list_folder(struct pool *pool, const char *path, struct strings *names)
{
	AUTO_CLOSE int fd = pool->failed ? -ENOMEM : open_exact(AT_FDCWD, path, O_PATH);
	return fd == -ENOENT || (fd >= 0 && tree_list(pool, fd, names) == 0);
}

static bool find_used_by(const char *store, const char *sandbox, json_t *found)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings tags = { 0 };
	const char *folder = pool_printf(&pool, "%s/" LAYER_SANDBOXES "/%s", store, sandbox),
		   *snapshots = path_join(&pool, folder, LAYER_SNAPSHOTS);
	bool is_known = list_folder(&pool, snapshots, &tags) &&
			follow_chain(store, path_join(&pool, folder, LAYER_DATA), found, false);
	for (size_t i = 0; is_known && i < tags.count; i++)
		is_known = follow_chain(store, path_join(&pool, snapshots, tags.items[i]), found,
					false);
	return is_known && !pool.failed;
}

bool sweep_count_users(const char *store, const char *sandbox, json_t *users)
{
	json_auto_t *found = json_object();
	bool is_known = find_used_by(store, sandbox, found);
	const char *name;
	json_t *value;
	json_object_foreach (found, name, value)
		json_object_set_new(users, name, json_integer(json_whole(users, name) + 1));
	return is_known;
}

/* Takes the layers that a sandbox leads to out of the list; or all, if that can't be told. */
static void keep_unused(const char *store, struct strings *names)
{
	AUTO_POOL struct pool pool = { 0 };
	json_auto_t *found = json_object();
	struct strings sandboxes = { 0 };
	bool is_known = names->count > 0 &&
			list_folder(&pool, path_join(&pool, store, LAYER_SANDBOXES), &sandboxes);
	for (size_t i = 0; is_known && i < sandboxes.count; i++)
		is_known = sandboxes.items[i][0] == '.' ||
			   find_used_by(store, sandboxes.items[i], found);
	size_t kept = 0;
	for (size_t i = 0; is_known && i < names->count; i++)
		if (!json_object_get(found, names->items[i]))
			names->items[kept++] = names->items[i];
	names->count = kept;
}

/*
 * A layer can gain a user only through someone who holds it. So one that has none after we have
 * seized it will never have one. Returns whether any had to be left to its holder.
 */
static bool discard_unused(const char *store, uint64_t *bytes, bool is_dry)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings names = { 0 }, seized = { 0 };
	AUTO_CLOSE int fd = open_exact(AT_FDCWD, path_join(&pool, store, SEALED_FOLDER), O_PATH);
	if (fd < 0 || tree_list(&pool, fd, &names) < 0)
		return false;
	keep_unused(store, &names);
	int *lock_fds = pool_alloc(&pool, (names.count + 1) * sizeof(int));
	for (size_t i = 0; lock_fds && i < names.count; i++)
		if ((lock_fds[i] = tree_seize(fd, names.items[i])) >= 0)
			strings_add(&pool, &seized, names.items[i]);
	bool is_any_held = seized.count < names.count;

	keep_unused(store, &seized);
	for (size_t i = 0; i < seized.count; i++) {
		if (is_dry)
			*bytes += walk_size(fd, seized.items[i]);
		else if (sweep_discard(store, fd, seized.items[i]) < 0)
			tree_remove(fd, seized.items[i]);
	}
	for (size_t i = 0; lock_fds && i < names.count; i++)
		close_fd(&lock_fds[i]);
	return is_any_held;
}

/* The trash is emptied last, so while it has anything, a sweep is due. */
static bool sweep(const char *store, uint64_t *bytes, bool is_dry)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings names = { 0 };
	bool is_any_held = discard_unused(store, bytes, is_dry);
	AUTO_CLOSE int fd = open_exact(AT_FDCWD, path_join(&pool, store, SWEEP_TRASH), O_PATH);
	if (fd >= 0)
		tree_list(&pool, fd, &names);
	for (size_t i = 0; i < names.count; i++) {
		if (bytes)
			*bytes += walk_size(fd, names.items[i]);
		if (!is_dry)
			tree_remove(fd, names.items[i]);
	}
	return is_any_held;
}

uint64_t sweep_now(const char *store, bool is_dry)
{
	uint64_t bytes = 0;
	AUTO_TURN int turn_fd = turn_take(store, TURN_SWEEPING, TURN_ALONE);
	sweep(store, &bytes, is_dry);
	return bytes;
}

bool sweep_is_due(const char *store)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, path_join(&pool, store, SWEEP_TRASH));
	return dir_next(&dir);
}

/* One process sweeps, and one waits. That will find whatever any later one would. */
static bool sweep_in_turn(const char *store)
{
	AUTO_CLOSE int next_fd = turn_take(store, TURN_NEXT, TURN_IF_FREE);
	if (next_fd == -EAGAIN)
		return false;
	AUTO_TURN int turn_fd = turn_take(store, TURN_SWEEPING, TURN_ALONE);
	close_fd(&next_fd);
	return sweep(store, NULL, false);
}

static int sync_entry(const struct walk_entry *entry, void *context, struct error *err)
{
	size_t *count = context;
	if (++*count > SYNCED_ENTRIES_MAX)
		return -EFBIG;
	if (S_ISDIR(entry->st.st_mode))
		return walk_folder(entry, sync_entry, count, err);
	if (!S_ISREG(entry->st.st_mode) || entry->st.st_size == 0)
		return 0;
	AUTO_CLOSE int fd = open_regular(entry->folder_fd, entry->name, O_RDONLY);
	return fd < 0 || fsync(fd) < 0 ? -EIO : 0;
}

/* Until a copy is on the disk, a power cut would leave its files empty. */
static void sync_copies(const char *store, const struct chores *chores)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct walk_entry top =
		walk_top(AT_FDCWD,
			 pool_printf(&pool, "%s/" SEALED_FOLDER "/%s", store, chores->copy_id), "");
	if (!chores->syncs && (!chores->copy_id[0] || walk_folder(&top, sync_entry, &(size_t){ 0 },
								  &(struct error){ 0 }) == 0))
		return;
	AUTO_CLOSE int fd = open_exact(AT_FDCWD, store, O_RDONLY | O_DIRECTORY);
	if (fd >= 0)
		syncfs(fd);
}

static void do_chores(const void *context, int channel_fd)
{
	const char *store = context;
	struct chores chores;
	prctl(PR_SET_NAME, "layer-sweep", 0, 0, 0);
	if (recv(channel_fd, &chores, sizeof(chores), 0) != sizeof(chores))
		chores = (struct chores){ .sweeps = true };
	setpriority(PRIO_PROCESS, 0, NICENESS);
	sync_copies(store, &chores);
	if (chores.deep_id[0] && flatten_stack(store, chores.deep_id, &(struct error){ 0 }) != 0)
		chores.sweeps = true;
	for (int i = 1; chores.sweeps && sweep_in_turn(store) && i < TRIES_MAX; i++)
		clock_sleep_ms(RETRY_MS);
}

int sweep_start(const char *store)
{
	int channel_fd = -1;
	AUTO_CLOSE int pidfd = program_fork_server(do_chores, store, -1, &channel_fd);
	return pidfd < 0 ? pidfd : channel_fd;
}

void sweep_release(int *channel_fd, const struct chores *chores)
{
	if (*channel_fd >= 0)
		send(*channel_fd, chores, sizeof(*chores), MSG_NOSIGNAL);
	close_fd(channel_fd);
}
