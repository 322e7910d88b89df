#include "supervisor/limits/monitor.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "supervisor/limits/cgroup_files.h"

#define SAMPLE_SHARE_OF_TIME 5 /* sampling many processes takes at most a fifth of a core */
#define CONFIRM_AFTER_MS 2
#define CONFIRM_ROUNDS 4
#define PACE_BURST_MS 100
#define PACE_SAMPLES_IN_DEBT_MAX 250
#define SYSV_LIST_BYTES_MAX MIB
#define SYSV_FIELD_RSS 14

/* A default bound is far off as a rule. It is looked at when a run this fast could reach it. */
#define FILL_BYTES_PER_MS (8 * MIB)
#define DISK_SAMPLE_MS_MIN 5

static bool is_supervised(const struct monitor *monitor, enum limit limit)
{
	return monitor->limits->by[limit] == ENFORCED_BY_SUPERVISION;
}

static bool is_default(const struct monitor *monitor, enum limit limit)
{
	return monitor->limits->policy->limits[limit] == LIMIT_DEFAULT;
}

static bool samples_often(const struct monitor *monitor)
{
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		if (limit != LIMIT_TIMEOUT && is_supervised(monitor, limit) &&
		    !is_default(monitor, limit))
			return true;
	return monitor->limits->values[LIMIT_DISK] > 0;
}

static uint64_t due_ms(uint64_t room_bytes, uint64_t least_ms)
{
	return clock_now_ms() +
	       max_u64(min_u64(room_bytes / FILL_BYTES_PER_MS, MONITOR_IDLE_MS), least_ms);
}

int monitor_open(struct monitor *monitor, const struct limits *limits, const struct layout *layout,
		 int users_fd, struct error *err)
{
	*monitor = (struct monitor){
		.limits = limits,
		.processes = { .proc_fd = -1, .has_reapers = limits->is_lasting },
		.boot_cpu_ms = policy_tier(limits->policy)->has_guest ? UINT64_MAX : 0,
		.scratch_fd = -1,
		.sysv_fd = -1,
	};
	if (limits->by[LIMIT_DISK] == ENFORCED_NOT)
		return 0;
	if (disk_open(&monitor->reserves, layout, users_fd, true, err) < 0)
		return err->code;
	if (limits->values[LIMIT_DISK] == 0)
		return 0;
	if (disk_open(&monitor->disk, layout, users_fd, false, err) < 0)
		return err->code;
	disk_begin_count(&monitor->disk, 0);
	return 0;
}

int monitor_attach(struct monitor *monitor, int root_fd, int scratch_fd, int sysv_fd,
		   uint64_t temp_start_bytes, struct error *err)
{
	monitor->scratch_fd = scratch_fd;
	monitor->sysv_fd = sysv_fd;
	monitor->temp_start_bytes = temp_start_bytes;
	monitor->last_ms = clock_now_ms();
	monitor->next_ms = monitor->last_ms + DISK_SAMPLE_MS_MIN;

	struct processes *processes = &monitor->processes;
	processes->proc_fd = open_exact(root_fd, "proc", O_PATH | O_DIRECTORY);
	if (processes->proc_fd < 0)
		return fail(err, processes->proc_fd, "open the sandbox's /proc");

	struct stat scratch, memory;
	AUTO_CLOSE int memory_fd = memfd_create("hutch", MFD_CLOEXEC);
	if (memory_fd < 0 || fstat(memory_fd, &memory) < 0 || fstat(scratch_fd, &scratch) < 0)
		return fail(err, -errno, "prepare to watch the sandbox's use of space");
	processes->temp_dev = scratch.st_dev;
	processes->memfd_dev = memory.st_dev;
	return 0;
}

void monitor_close(struct monitor *monitor)
{
	if (!monitor->limits)
		return;
	close_fd(&monitor->processes.proc_fd);
	disk_close(&monitor->disk);
	disk_close(&monitor->reserves);
}

static uint64_t temp_bytes(const struct monitor *monitor, bool *is_full)
{
	struct statvfs fs = { 0 };
	fstatvfs(monitor->scratch_fd, &fs);
	*is_full = fs.f_blocks > 0 && (fs.f_bfree == 0 || fs.f_ffree == 0);
	return excess((uint64_t)(fs.f_blocks - fs.f_bfree) * fs.f_frsize,
		      monitor->temp_start_bytes);
}

/* System V segments outlive the processes that made them. */
static uint64_t sysv_bytes(const struct monitor *monitor)
{
	AUTO_TEXT struct text list = { 0 };
	if (monitor->sysv_fd < 0 || lseek(monitor->sysv_fd, 0, SEEK_SET) < 0)
		return 0;
	read_all(monitor->sysv_fd, SYSV_LIST_BYTES_MAX, &list);

	uint64_t total = 0;
	for (char *at = list.data; at && (at = strchr(at, '\n')) && *++at;) {
		for (int field = 0; field < SYSV_FIELD_RSS; field++)
			strtoll(at, &at, 10);
		total += strtoull(at, &at, 10);
	}
	return total;
}

static int measure_memory(struct monitor *monitor, bool exact, uint64_t *bytes)
{
	struct processes_memory memory;
	struct processes_unlinked unlinked;
	int status = processes_memory(&monitor->processes, exact, &memory);
	if (status < 0 || (status = processes_unlinked(&monitor->processes, &unlinked)) < 0)
		return status;

	/* Mapped shared memory is mostly those same files and segments, seen again. */
	bool is_full;
	uint64_t files =
		temp_bytes(monitor, &is_full) + unlinked.memory_bytes + sysv_bytes(monitor);
	*bytes = memory.private_bytes + max_u64(memory.shared_bytes, files);
	return 0;
}

static bool end_blind(struct result *result, int status)
{
	result_end(result, OUTCOME_ERROR, "ended the run: its processes can't be measured: %s",
		   error_reason(status));
	return true;
}

static bool end_at(const struct monitor *monitor, enum limit limit, enum outcome outcome,
		   const char *what, struct result *result)
{
	result_end(result, outcome, "%s: the run reached its limit, %s%s", what,
		   limits_flag_text(monitor->limits, limit, &result->pool),
		   policy_limits(monitor->limits->policy, limit) ? "" : " (the default)");
	return true;
}

bool monitor_note_out_of_memory(const struct monitor *monitor, struct result *result)
{
	return end_at(monitor, LIMIT_MEMORY, OUTCOME_OUT_OF_MEMORY, "out of memory", result);
}

void monitor_note_refused_tasks(const struct monitor *monitor, struct result *result)
{
	result_deny(result, ACTION_REFUSED, "--pids",
		    "the command tried to start more processes or threads than %s allows",
		    limits_flag_text(monitor->limits, LIMIT_PIDS, &result->pool));
}

bool monitor_check_memory_kills(const struct monitor *monitor, struct result *result)
{
	return monitor->limits->values[LIMIT_MEMORY] > 0 &&
	       limits_memory_kills(monitor->limits) > 0 &&
	       monitor_note_out_of_memory(monitor, result);
}

static bool check_memory_kills(const struct monitor *monitor, struct result *result)
{
	return !monitor->limits->is_lasting && monitor_check_memory_kills(monitor, result);
}

static bool check_memory(struct monitor *monitor, struct result *result)
{
	if (check_memory_kills(monitor, result))
		return true;
	if (!is_supervised(monitor, LIMIT_MEMORY))
		return false;

	uint64_t most = monitor->limits->memory_bytes, bytes = UINT64_MAX;
	uint64_t start_ms = clock_now_ms();
	if (is_default(monitor, LIMIT_MEMORY)) {
		if (start_ms < monitor->memory_due_ms)
			return false;
		uint64_t room = excess(most, processes_host_memory_bytes());
		monitor->memory_due_ms = due_ms(room, MONITOR_SAMPLE_MS);
		if (room > 0)
			return false;
	}

	/* A quick count, an exact one, and another: during vfork, two processes show one memory. */
	for (int round = 0; round < 3 && bytes > most; round++) {
		if (round == 2)
			clock_sleep_ms(CONFIRM_AFTER_MS);
		int status = measure_memory(monitor, round > 0, &bytes);
		if (status < 0)
			return end_blind(result, status);
	}
	monitor->peak_memory_bytes = max_u64(monitor->peak_memory_bytes, bytes);
	if (is_default(monitor, LIMIT_MEMORY))
		monitor->memory_due_ms = due_ms(excess(most, bytes), MONITOR_SAMPLE_MS);
	return bytes > most && monitor_note_out_of_memory(monitor, result);
}

static void fill_unlinked(const void *processes, void *out)
{
	struct processes_unlinked *unlinked = out;
	if (processes_unlinked(processes, unlinked) < 0)
		unlinked->incomplete = true;
}

/* A process is closed to us for a moment as it starts and ends. That must not cost the run what
 * others wrote. */
static void count_unlinked(const struct monitor *monitor, struct processes_unlinked *unlinked)
{
	for (int round = 0; round == 0 || (unlinked->incomplete && round < CONFIRM_ROUNDS);
	     round++) {
		if (round > 0)
			clock_sleep_ms(CONFIRM_AFTER_MS << round);
		if (!disk_look_with_rights(&monitor->reserves, fill_unlinked, &monitor->processes,
					   unlinked, sizeof(*unlinked)))
			unlinked->incomplete = true;
	}
}

/* Others write in the workspace too. Growth is the run's unless the kernel's counts clear it. */
static bool may_have_written(const struct monitor *monitor, uint64_t bytes)
{
	struct processes_writes now;
	return processes_writes(&monitor->processes, &now) < 0 ||
	       now.hidden_work != monitor->first_writes.hidden_work ||
	       excess(now.bytes, monitor->first_writes.bytes) > bytes;
}

/* Free space says when to look, and a walk says whose fault it is. */
static bool check_reserves(struct monitor *monitor, struct result *result)
{
	if (monitor->limits->by[LIMIT_DISK] == ENFORCED_NOT)
		return false;
	struct disk_meter *disk = &monitor->reserves;
	struct disk_outlook outlook = disk_check_reserves(disk);
	struct processes_unlinked unlinked = { 0 };
	monitor->disk_due_ms = due_ms(outlook.room_bytes, DISK_SAMPLE_MS_MIN);
	if (outlook.must_count_afresh) {
		processes_writes(&monitor->processes, &monitor->first_writes);
		count_unlinked(monitor, &unlinked);
		disk_begin_count(disk, unlinked.disk_bytes);
	}
	if (outlook.reserve_bytes == 0 || !disk_is_due(disk, disk->allowance_bytes))
		return false;

	count_unlinked(monitor, &unlinked);
	if (disk_measure(disk, unlinked.disk_bytes, unlinked.incomplete) <= disk->allowance_bytes)
		return false;
	if (!outlook.lacks_inodes && !may_have_written(monitor, disk->allowance_bytes / 2)) {
		disk_begin_count(disk, unlinked.disk_bytes);
		return false;
	}
	disk_note_lost_reserve(outlook.reserve_bytes, outlook.lacks_inodes, result);
	return true;
}

bool monitor_check_disk(struct monitor *monitor, bool is_last, struct result *result)
{
	uint64_t most = monitor->limits->values[LIMIT_DISK];
	if (most == 0)
		return false;

	bool is_full;
	uint64_t used = temp_bytes(monitor, &is_full);
	if (is_last || disk_is_due(&monitor->disk, excess(most, used))) {
		struct processes_unlinked unlinked = { 0 };
		if (!is_last)
			count_unlinked(monitor, &unlinked);
		used += disk_measure(&monitor->disk, unlinked.disk_bytes, unlinked.incomplete);
	}
	return (is_full || used > most) &&
	       end_at(monitor, LIMIT_DISK, OUTCOME_DISK_FULL, "disk full", result);
}

static uint64_t cpu_ms(const struct monitor *monitor)
{
	const struct cgroup *cgroup = &monitor->limits->cgroup;
	uint64_t own_ms = cgroup->held & CONTROLLER_CPU_TIME ? cgroup_cpu_ms(cgroup)
							     : monitor->processes.cpu_ms.total;
	return own_ms + monitor->charged_us / 1000;
}

void monitor_note_boot(struct monitor *monitor)
{
	monitor->boot_cpu_ms = cpu_ms(monitor);
}

/* `rate` is for each second. Returns true if the run must end because it won't stay paused. */
static bool keep_pace(struct monitor *monitor, enum limit limit, struct pace *pace, uint64_t total,
		      uint64_t elapsed_ms, struct result *result)
{
	double rate = (double)monitor->limits->values[limit];
	uint64_t used = excess(total, pace->last_total);
	pace->last_total = total;
	pace->samples_in_debt = pace->balance < 0 ? pace->samples_in_debt + (used > 0) : 0;
	pace->balance += rate * (double)elapsed_ms / 1000 - (double)used;
	if (pace->balance > rate * PACE_BURST_MS / 1000)
		pace->balance = rate * PACE_BURST_MS / 1000;

	monitor->wants_pause |= pace->balance < 0;
	if (pace->samples_in_debt <= PACE_SAMPLES_IN_DEBT_MAX)
		return false;
	result_end(result, OUTCOME_ERROR, "ended the run: it kept going while paused for %s",
		   limits_flag_text(monitor->limits, limit, &result->pool));
	return true;
}

static bool check_work(struct monitor *monitor, uint64_t elapsed_ms, struct result *result)
{
	bool paces_cpu = is_supervised(monitor, LIMIT_CPUS);
	bool paces_writes = is_supervised(monitor, LIMIT_IO_RATE);
	uint64_t most_ms = monitor->limits->values[LIMIT_CPU_TIME];
	bool counts_cpu =
		(paces_cpu || most_ms) && !(monitor->limits->cgroup.held & CONTROLLER_CPU_TIME);
	int status = counts_cpu || paces_writes
			     ? processes_update(&monitor->processes, paces_writes)
			     : 0;
	if (status < 0)
		return end_blind(result, status);

	uint64_t used_ms = paces_cpu || most_ms ? cpu_ms(monitor) : 0;
	if (most_ms > 0 && excess(used_ms, monitor->boot_cpu_ms) >= most_ms)
		return end_at(monitor, LIMIT_CPU_TIME, OUTCOME_CPU_TIME, "out of processor time",
			      result);

	/* Thousandths of a core are milliseconds for each second. */
	monitor->wants_pause = false;
	return (paces_cpu &&
		keep_pace(monitor, LIMIT_CPUS, &monitor->cpu_pace, used_ms, elapsed_ms, result)) ||
	       (paces_writes &&
		keep_pace(monitor, LIMIT_IO_RATE, &monitor->write_pace,
			  monitor->processes.written_bytes.total, elapsed_ms, result));
}

bool monitor_sample(struct monitor *monitor, struct result *result)
{
	uint64_t start_ms = clock_now_ms();
	bool ends = check_memory(monitor, result) ||
		    check_work(monitor, start_ms - monitor->last_ms, result);
	uint64_t cost_ms = clock_now_ms() - start_ms;
	monitor->last_ms = start_ms;
	ends = ends || monitor_check_disk(monitor, false, result) ||
	       check_reserves(monitor, result);

	uint64_t next_ms =
		start_ms + (samples_often(monitor) ? MONITOR_SAMPLE_MS : MONITOR_IDLE_MS);
	next_ms = min_u64(next_ms, monitor->memory_due_ms ?: UINT64_MAX);
	next_ms = min_u64(next_ms, monitor->disk_due_ms ?: UINT64_MAX);
	monitor->next_ms = max_u64(next_ms, start_ms + cost_ms * SAMPLE_SHARE_OF_TIME);
	return ends;
}

void monitor_finish(struct monitor *monitor, struct result *result)
{
	const struct limits *limits = monitor->limits;
	uint64_t peak = cgroup_peak_memory_bytes(&limits->cgroup);
	result->peak_memory_bytes =
		peak > 0 ? peak : max_u64(result->peak_memory_bytes, monitor->peak_memory_bytes);
	result->cpu_ms = max_u64(result->cpu_ms, cpu_ms(monitor));
	if (!limits->is_lasting && limits_refused_tasks(limits) > 0)
		monitor_note_refused_tasks(monitor, result);

	if (result->message || check_memory_kills(monitor, result) || monitor->scratch_fd < 0 ||
	    monitor_check_disk(monitor, true, result))
		return;
	bool is_full;
	uint64_t used = temp_bytes(monitor, &is_full);
	if (is_full && result->exit_code != 0)
		result_end(
			result, OUTCOME_DISK_FULL,
			"disk full: the private home and temp folders hold %s, all that they may by "
			"default. To allow more: --disk SIZE",
			units_format(UNIT_BYTES, used).text);
}
