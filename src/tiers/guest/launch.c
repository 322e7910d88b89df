/* The supervisor's side of an engine. */
#include <sched.h>
#include <sys/resource.h>

#include "base/fd.h"
#include "init/exec.h"
#include "supervisor/supervisor.h"
#include "tiers/guest/host.h"

#define TIMEOUT_S UINT64_C(20)
#define CPUS_MAX 16

static uint64_t count_cpus(uint64_t thousandths)
{
	cpu_set_t allowed;
	uint64_t count = sched_getaffinity(0, sizeof(allowed), &allowed) < 0
				 ? CPUS_MAX
				 : (uint64_t)CPU_COUNT(&allowed);
	return min_u64(min_u64(count, CPUS_MAX),
		       thousandths > 0 ? (thousandths + 999) / 1000 : CPUS_MAX);
}

void guest_list_ports(struct supervisor *supervisor)
{
	const struct network_policy *network = &supervisor->plan->policy->network;
	struct guest_run *run = supervisor->parts.tier;
	struct strings *lists = run->config.lists;
	struct pool *pool = &supervisor->pool;
	lists[GUEST_HOST_PORTS] = lists[GUEST_PUBLISHED] = (struct strings){ 0 };
	for (size_t i = 0; i < network->host_port_count; i++)
		strings_add(pool, &lists[GUEST_HOST_PORTS],
			    pool_printf(pool, "%u", network->host_ports[i]));
	for (size_t i = 0; i < network->publication_count; i++)
		strings_add(pool, &lists[GUEST_PUBLISHED],
			    pool_printf(pool, "%u", network->publications[i].port));
}

static void fill_numbers(const struct supervisor *supervisor, struct guest_config *config)
{
	const struct plan *plan = supervisor->plan;
	const struct limits *limits = &supervisor->limits;
	const uint64_t *values = limits->values;
	struct rlimit files = { 0 };
	getrlimit(RLIMIT_NOFILE, &files);
	mode_t mask = umask(077);
	umask(mask);
	const uint64_t numbers[GUEST_NUMBER_COUNT] = {

		[GUEST_EMULATES] = plan->policy->emulates_vm,
		[GUEST_IS_LASTING] = limits->is_lasting,
		[GUEST_HAS_SUDO] = plan->policy->sudo,
		[GUEST_HAS_NETWORK] = plan_may_have_egress(plan),
		[GUEST_UID] = plan->identity.uid,
		[GUEST_GID] = plan->identity.gid,
		[GUEST_UMASK] = mask,
		[GUEST_FILES] = files.rlim_cur,
		[GUEST_FILES_MAX] = files.rlim_max,
		[GUEST_CPUS] = count_cpus(values[LIMIT_CPUS]),
		[GUEST_RAM_BYTES] = limits->guest.ram_bytes,
		[GUEST_MEMORY_BYTES] = values[LIMIT_MEMORY],
		[GUEST_TASKS] =
			values[LIMIT_PIDS] > 0 ? values[LIMIT_PIDS] + 2 : 0, /* init and a reaper */
		[GUEST_TEMP_BYTES] = plan->layout.temp_bytes,
		[GUEST_BACKSTOP_MS] = values[LIMIT_TIMEOUT] > 0
					      ? values[LIMIT_TIMEOUT] + SUPERVISOR_BACKSTOP_MS
					      : 0,
		[GUEST_TIMEOUT_S] = TIMEOUT_S * 1000 / min_u64(values[LIMIT_CPUS] ?: 1000, 1000),
	};
	memcpy(config->numbers, numbers, sizeof(numbers));
}

int guest_prepare(struct supervisor *supervisor, struct error *err)
{
	const struct guest_plan *guest = supervisor->plan->tier.state;
	struct guest_run *run = supervisor->parts.tier =
		pool_alloc(&supervisor->pool, sizeof(*run));
	if (!run)
		return pool_check(&supervisor->pool, err);
	*run = (struct guest_run){ guest->config, -1, -1 };
	fill_numbers(supervisor, &run->config);
	supervisor->lasting.idle_number = -1; /* a guest runs before any command does */
	return 0;
}

int guest_send_config(int channel_fd, const struct guest_config *config, int saved_boot_fd,
		      int disk_fd, struct error *err)
{
	AUTO_TEXT struct text lists = { 0 };
	guest_config_pack(config, &lists);
	AUTO_CLOSE int fd = lists_write_text(&lists);
	const struct init_message message = { TO_ENGINE_CONFIG,
					      .engine_config = { fd, saved_boot_fd, disk_fd } };
	int status = fd < 0 ? fd : init_send(channel_fd, message);
	return status < 0 ? fail(err, status, "configure the engine") : 0;
}

static int send_command(struct supervisor *supervisor, struct error *err)
{
	const struct plan *plan = supervisor->plan;
	const struct strings parts[] = {
		[EXEC_ARGUMENTS] = plan->command,
		[EXEC_VARIABLES] = plan->env,
		[EXEC_DIRECTORY] = { (const char *[]){ plan->directory }, 1 },
	};
	AUTO_CLOSE int lists_fd = lists_write(parts, COUNT_OF(parts));
	struct exec_message exec = {
		.lists_fd = lists_fd, .channel_fd = -1, .number = 1, .session = supervisor->session
	};
	memcpy(exec.streams, supervisor->session.streams, sizeof(exec.streams));
	int status = lists_fd < 0 ? lists_fd
				  : init_send(supervisor->init.channel_fd,
					      (struct init_message){ TO_INIT_EXEC, .exec = exec });
	streams_close_theirs(&supervisor->streams);
	return status < 0 ? fail(err, status, "pass the command on") : 0;
}

int guest_start(struct supervisor *supervisor, struct error *err)
{
	const struct guest_plan *guest = supervisor->plan->tier.state;
	struct guest_run *run = supervisor->parts.tier;
	run->config.lists[GUEST_MOUNTS] = guest->config.lists[GUEST_MOUNTS];
	int status = pool_check(&supervisor->pool, err)
			     ?: guest_send_config(supervisor->init.channel_fd, &run->config,
						  run->saved_boot_fd, run->disk_fd, err);
	guest_close(supervisor);
	return status < 0 || supervisor->request->lasting ? status : send_command(supervisor, err);
}

void guest_close(struct supervisor *supervisor)
{
	struct guest_run *run = supervisor->parts.tier;
	close_fd(&run->saved_boot_fd);
	close_fd(&run->disk_fd);
}
