#include "init/messages.h"

#define SANDBOX_ANY (SANDBOX_UNBORN | SANDBOX_STARTING | SANDBOX_BOOTING | SANDBOX_RUNNING)
#define COMMAND_RUNNING (SANDBOX_RUNNING | EXEC_RUNNING)

static const struct message_rule RULES[] = {
	[TO_INIT_IDS_MAPPED] = { INIT_AWAITS_IDS },
	[TO_INIT_BASE] = { INIT_AWAITS_BASE },
	[TO_INIT_CONFIG] = { INIT_AWAITS_CONFIG },
	[TO_INIT_MOUNTS] = { INIT_MOUNTS, MESSAGE_OF(mounts_message, CHANNEL_FDS_MAX) },
	[TO_INIT_JOIN_CGROUP] = { INIT_JOINS_CGROUPS, MESSAGE_OF(join_cgroup_message, 1) },
	[TO_INIT_SHOW_CGROUP] = { INIT_JOINS_CGROUPS | INIT_SHOWS_CGROUPS,
				  MESSAGE_OF(show_cgroup_message, 0),
				  MESSAGE_TEXT(show_cgroup_message, hierarchy) },
	[TO_INIT_CGROUPS_DONE] = { INIT_JOINS_CGROUPS | INIT_SHOWS_CGROUPS },
	[TO_INIT_GO] = { INIT_AWAITS_GO },
	[TO_INIT_COMMAND] = { INIT_AWAITS_COMMAND, MESSAGE_OF(command_message, 3) },
	[TO_INIT_SIGNAL] = { INIT_RUNS_COMMAND, MESSAGE_OF(signal_message, 0) },
	[TO_INIT_SIGNAL_ALL] = { INIT_RUNS_COMMAND | INIT_SERVES_EXECS,
				 MESSAGE_OF(signal_message, 0) },
	[TO_INIT_EXEC] = { INIT_SERVES_EXECS, MESSAGE_OF(exec_message, 5) },
	[TO_INIT_END_EXEC] = { INIT_SERVES_EXECS, MESSAGE_OF(end_exec_message, 1) },
	[TO_INIT_DEADLINE] = { INIT_SERVES_EXECS, MESSAGE_OF(deadline_message, 0) },
	[TO_REAPER_HANG_UP] = { INIT_RUNS_COMMAND },
	[TO_REAPER_KEY] = { INIT_RUNS_COMMAND, MESSAGE_OF(signal_message, 0) },
	[TO_REAPER_LEFTOVERS] = { INIT_RUNS_COMMAND, MESSAGE_OF(leftovers_message, 2) },
	[TO_ENGINE_CONFIG] = { ENGINE_AWAITS_CONFIG, MESSAGE_OF(engine_config_message, 3) },

	[FROM_INIT_FAILED] = { SANDBOX_ANY | EXEC_RUNNING, MESSAGE_OF(failed_message, 0),
			       MESSAGE_TEXT(failed_message, error.text) },
	[FROM_INIT_BORN] = { SANDBOX_UNBORN, MESSAGE_OF(born_message, 1) },
	[FROM_INIT_NETWORK] = { SANDBOX_UNBORN, MESSAGE_OF(network_message, 1) },
	[FROM_INIT_READY] = { SANDBOX_STARTING, MESSAGE_OF(ready_message, HANDLE_COUNT + 1) },
	[FROM_INIT_STARTED] = { SANDBOX_BOOTING | EXEC_RUNNING, MESSAGE_OF(started_message, 1) },
	[FROM_INIT_EXEC_FAILED] = { COMMAND_RUNNING, MESSAGE_OF(exec_failed_message, 0) },
	[FROM_INIT_STOPPED] = { COMMAND_RUNNING, MESSAGE_OF(signal_message, 0) },
	[FROM_INIT_EXITED] = { SANDBOX_BOOTING | COMMAND_RUNNING, MESSAGE_OF(exited_message, 0) },
	[FROM_INIT_IDLE] = { SANDBOX_RUNNING, MESSAGE_OF(idle_message, 0) },
	[FROM_ENGINE_COUNTERS] = { SANDBOX_BOOTING | SANDBOX_RUNNING,
				   MESSAGE_OF(counters_message, 0) },
};

const struct protocol INIT_PROTOCOL = { RULES, COUNT_OF(RULES), sizeof(struct init_message) };

int init_send(int channel_fd, struct init_message message)
{
	return channel_send(channel_fd, &INIT_PROTOCOL, &message, 0);
}

int init_receive(int channel_fd, unsigned phase, struct init_message *message)
{
	return channel_receive(channel_fd, &INIT_PROTOCOL, phase, message);
}

void init_close_fds(struct init_message *message)
{
	channel_close_fds(&INIT_PROTOCOL, message);
}

int init_send_signal(int channel_fd, enum init_message_kind kind, int signal)
{
	return init_send(channel_fd, (struct init_message){ kind, .signal = { signal } });
}

int init_send_failure(int channel_fd, const struct error *err)
{
	return init_send(channel_fd, (struct init_message){ FROM_INIT_FAILED, .failed = { *err } });
}
