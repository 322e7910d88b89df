#include "supervisor/limits/processes.h"

#include <ctype.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/pool.h"

#define RETRIES_MAX 3
#define UNLINKED_REMEMBERED 1024
#define STAT_FIELD_CMINFLT 11
#define STAT_FIELD_UTIME 14
#define STATUS_BYTES 4096

struct kin {
	pid_t pid, parent;
	bool is_ours;
};

static int compare_kin(const void *left, const void *right)
{
	return ((const struct kin *)left)->pid - ((const struct kin *)right)->pid;
}

static pid_t parent_of(int proc_fd, struct pool *pool, const char *pid)
{
	char text[128];
	read_small(proc_fd, pool_printf(pool, "%s/stat", pid), text, sizeof(text));
	const char *parent = stat_field(text, STAT_FIELD_PARENT);
	return parent ? (pid_t)strtol(parent, NULL, 10) : 0;
}

/* Adds the numbers of `top` and of all processes beneath it. */
static int list_descendants(int proc_fd, pid_t top, struct pool *pool, struct strings *pids)
{
	struct kin *all = NULL;
	size_t count = 0;
	AUTO_DIR struct dir dir;
	dir_open(&dir, proc_fd, ".");
	for (const char *name; (name = dir_next(&dir));) {
		if (!isdigit((unsigned char)name[0]))
			continue;
		if (!(all = pool_grow(pool, all, count, sizeof(*all))))
			return -ENOMEM;
		all[count++] = (struct kin){ (pid_t)strtol(name, NULL, 10),
					     parent_of(proc_fd, pool, name) };
	}

	/* The kernel lists them by number, so one round is enough unless the numbers have wrapped.
	 */
	for (bool grew = true; grew;) {
		grew = false;
		for (size_t i = 0; i < count; i++) {
			const struct kin *parent = bsearch(&(struct kin){ all[i].parent }, all,
							   count, sizeof(*all), compare_kin);
			if (all[i].is_ours || (all[i].pid != top && !(parent && parent->is_ours)))
				continue;
			grew = all[i].is_ours = true;
			strings_add(pool, pids, pool_printf(pool, "%d", all[i].pid));
		}
	}
	return pool->failed ? -ENOMEM : dir.error;
}

static int list_processes(const struct processes *processes, struct pool *pool,
			  struct strings *pids)
{
	if (processes->top > 0)
		return list_descendants(processes->proc_fd, processes->top, pool, pids);
	AUTO_DIR struct dir dir;
	dir_open(&dir, processes->proc_fd, ".");
	for (const char *name; (name = dir_next(&dir));)
		if (isdigit((unsigned char)name[0]))
			strings_add(pool, pids, pool_string(pool, name));
	return pool->failed ? -ENOMEM : dir.error;
}

static int read_of(int proc_fd, const char *pid, const char *file, char *text, size_t size)
{
	char path[64];
	snprintf(path, sizeof(path), "%s/%s", pid, file);
	return read_small(proc_fd, path, text, size);
}

/* Adds the ticks of a process and of the children that it has reaped. Init's own are hutch's. */
static bool add_ticks(int proc_fd, const char *pid, uint64_t *ticks)
{
	char text[1024];
	read_of(proc_fd, pid, "stat", text, sizeof(text));
	char *at = stat_field(text, STAT_FIELD_UTIME);
	for (int i = 0; at && i < 4; i++) {
		uint64_t value = strtoull(at, &at, 10);
		*ticks += i >= 2 || !same(pid, "1") ? value : 0;
	}
	return at != NULL;
}

static bool add_writes(int proc_fd, const char *pid, uint64_t *bytes)
{
	char text[512];
	bool found = read_of(proc_fd, pid, "io", text, sizeof(text)) > 0;
	*bytes += labelled_number(text, "write_bytes:");
	return found;
}

static void counters_observe(struct counters *counters, uint64_t sum)
{
	counters->total += excess(sum, counters->last_sum);
	counters->last_sum = sum;
}

int processes_update(struct processes *processes, bool with_writes)
{
	uint64_t ticks = 0, bytes = 0;

	/* A child reaped midway is in neither count, and would later seem to be new use. */
	bool whole = false;
	for (int attempt = 0; !whole && attempt < RETRIES_MAX; attempt++) {
		AUTO_POOL struct pool pool = { 0 };
		struct strings pids = { 0 };
		int status = list_processes(processes, &pool, &pids);
		if (status < 0)
			return status;

		ticks = bytes = 0;
		whole = true;
		for (size_t i = 0; i < pids.count; i++) {
			whole &= add_ticks(processes->proc_fd, pids.items[i], &ticks);
			whole &= !with_writes ||
				 add_writes(processes->proc_fd, pids.items[i], &bytes);
		}
	}
	counters_observe(&processes->cpu_ms, ticks * 1000 / (uint64_t)sysconf(_SC_CLK_TCK));
	counters_observe(&processes->written_bytes, bytes);
	return 0;
}

int processes_writes(const struct processes *processes, struct processes_writes *writes)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings pids = { 0 };
	int status = list_processes(processes, &pool, &pids);

	/* Parents come last, since one that reaps a child meanwhile takes over its counts. */
	*writes = (struct processes_writes){ 0 };
	for (size_t i = pids.count; i-- > 0;) {
		char text[1024];
		if (read_of(processes->proc_fd, pids.items[i], "io", text, sizeof(text)) > 0) {
			/* The first misses writes to a mapping, and the second those to a tmpfs. */
			writes->bytes += labelled_number(text, "wchar:") +
					 labelled_number(text, "write_bytes:");
			writes->page_bytes += labelled_number(text, "write_bytes:");
		} else if (read_of(processes->proc_fd, pids.items[i], "stat", text, sizeof(text)) >
			   0) {
			/* A child may be too brief for a tick, but not for a page fault. */
			writes->hidden_work +=
				strtoull(stat_field(text, STAT_FIELD_CMINFLT) ?: "", NULL, 10);
			add_ticks(processes->proc_fd, pids.items[i], &writes->hidden_work);
		}
	}
	return status;
}

uint64_t processes_host_memory_bytes(void)
{
	char text[STATUS_BYTES];
	if (read_small(AT_FDCWD, "/proc/meminfo", text, sizeof(text)) <= 0)
		return UINT64_MAX;
	return KIB *
	       (labelled_number(text, "AnonPages:") + labelled_number(text, "Shmem:") +
		labelled_number(text, "PageTables:") +
		excess(labelled_number(text, "SwapTotal:"), labelled_number(text, "SwapFree:")));
}

/*
 * Opens the folder of a thread of `pid` that is alive, and reads its status. A process whose first
 * thread has exited shows no memory and no descriptors under its own number.
 */
static int open_live_thread(int proc_fd, const char *pid, char status[STATUS_BYTES])
{
	if (same(pid, "1") || read_of(proc_fd, pid, "status", status, STATUS_BYTES) < 0)
		return -ESRCH;
	if (strstr(status, "\nRssAnon:"))
		return open_exact(proc_fd, pid, O_PATH);

	char path[32];
	snprintf(path, sizeof(path), "%s/task", pid);
	AUTO_DIR struct dir threads;
	dir_open(&threads, proc_fd, path);
	for (const char *name; (name = dir_next(&threads));)
		if (read_of(threads.fd, name, "status", status, STATUS_BYTES) > 0 &&
		    strstr(status, "\nRssAnon:"))
			return open_exact(threads.fd, name, O_PATH);
	return -ESRCH;
}

int processes_memory(const struct processes *processes, bool exact, struct processes_memory *memory)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings pids = { 0 };
	int status = list_processes(processes, &pool, &pids);

	*memory = (struct processes_memory){ 0 };
	for (size_t i = 0; i < pids.count; i++) {
		char text[STATUS_BYTES], shares[STATUS_BYTES];
		AUTO_CLOSE int fd = open_live_thread(processes->proc_fd, pids.items[i], text);
		if (fd < 0)
			continue;
		uint64_t own = labelled_number(text, "RssAnon:") + labelled_number(text, "VmSwap:");
		uint64_t shared = labelled_number(text, "RssShmem:");
		if (exact && read_small(fd, "smaps_rollup", shares, sizeof(shares)) > 0) {
			own = labelled_number(shares, "Pss_Anon:") +
			      labelled_number(shares, "SwapPss:");
			shared = labelled_number(shares, "Pss_Shmem:");
		}
		memory->private_bytes += (own + labelled_number(text, "VmPTE:")) * KIB;
		memory->shared_bytes += shared * KIB;
	}
	return status;
}

bool processes_kill_larger(const struct processes *processes, uint64_t bytes)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings pids = { 0 };
	list_processes(processes, &pool, &pids);
	for (size_t i = 0; i < pids.count; i++) {
		char text[STATUS_BYTES];
		AUTO_CLOSE int fd =
			open_exact(processes->proc_fd, pids.items[i], O_RDONLY | O_DIRECTORY);
		if (fd >= 0 && !same(pids.items[i], "1") &&
		    read_small(fd, "status", text, sizeof(text)) > 0 &&
		    labelled_number(text, "RssAnon:") * KIB > bytes)
			return syscall(SYS_pidfd_send_signal, fd, SIGKILL, NULL, 0) == 0;
	}
	return false;
}

struct seen_files {
	struct {
		dev_t dev;
		ino_t ino;
	} files[UNLINKED_REMEMBERED];
	size_t count;
};

/* Past what we can remember, a file counts for each descriptor: too much, never too little. */
static bool first_sight(struct seen_files *seen, const struct stat *st)
{
	for (size_t i = 0; i < seen->count; i++)
		if (seen->files[i].ino == st->st_ino && seen->files[i].dev == st->st_dev)
			return false;
	if (seen->count < UNLINKED_REMEMBERED) {
		seen->files[seen->count].dev = st->st_dev;
		seen->files[seen->count++].ino = st->st_ino;
	}
	return true;
}

int processes_unlinked(const struct processes *processes, struct processes_unlinked *unlinked)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings pids = { 0 };
	int status = list_processes(processes, &pool, &pids);

	struct seen_files seen;
	seen.count = 0;
	*unlinked = (struct processes_unlinked){ 0 };
	for (size_t i = 0; i < pids.count; i++) {
		char text[STATUS_BYTES];
		AUTO_CLOSE int fd = open_live_thread(processes->proc_fd, pids.items[i], text);
		if (fd < 0)
			continue;
		AUTO_DIR struct dir open_files;
		bool is_reaper = processes->has_reapers && labelled_number(text, "PPid:") == 1;
		unlinked->incomplete |= dir_open(&open_files, fd, "fd") == -EACCES && !is_reaper;
		for (const char *name; (name = dir_next(&open_files));) {
			struct stat st;
			if (fstatat(open_files.fd, name, &st, 0) < 0 || !S_ISREG(st.st_mode) ||
			    st.st_nlink > 0 || st.st_dev == processes->temp_dev ||
			    !first_sight(&seen, &st))
				continue;
			*(st.st_dev == processes->memfd_dev ? &unlinked->memory_bytes
							    : &unlinked->disk_bytes) +=
				(uint64_t)st.st_blocks * S_BLKSIZE;
		}
	}
	return status;
}
