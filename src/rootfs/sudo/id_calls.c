/* The calls that set or tell a process's ids. */
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "rootfs/sudo/calls.h"

static const struct persona *caller(const struct call *call)
{
	return persona_of(call->personas, call->pid);
}

static enum course get_real(struct call *call)
{
	return call_answer(call, caller(call)->ids[call->rule->kind][ID_REAL]);
}

static enum course get_effective(struct call *call)
{
	return call_answer(call, caller(call)->ids[call->rule->kind][ID_EFFECTIVE]);
}

static enum course get_three(struct call *call)
{
	const uint32_t *ids = caller(call)->ids[call->rule->kind];
	int status = 0;
	for (int role = ID_REAL; status == 0 && role <= ID_SAVED; role++)
		status = call_write(call, call->arguments[role], &ids[role], sizeof(*ids));
	return call_answer(call, status);
}

static enum course get_groups(struct call *call)
{
	const struct persona *persona = caller(call);
	int room = (int)call->arguments[0], count = (int)persona->group_count;
	if (room == 0)
		return call_answer(call, count);
	if (room < count)
		return call_answer(call, -EINVAL);
	size_t size = persona->group_count * sizeof(gid_t);
	return call_answer(call,
			   call_write(call, call->arguments[1], persona->groups, size) ?: count);
}

static enum course change(struct call *call, const struct persona *persona, int status)
{
	return call_answer(call, status ?: persona_give(call->personas, call->pid, persona));
}

static enum course set_one(struct call *call)
{
	struct persona persona = *caller(call);
	return change(call, &persona,
		      persona_set_one(&persona, call->rule->kind, call->arguments[0]));
}

static enum course set_two(struct call *call)
{
	struct persona persona = *caller(call);
	const uint64_t *ids = call->arguments;
	return change(call, &persona, persona_set_two(&persona, call->rule->kind, ids[0], ids[1]));
}

static enum course set_three(struct call *call)
{
	struct persona persona = *caller(call);
	const uint64_t *ids = call->arguments;
	return change(call, &persona,
		      persona_set_three(&persona, call->rule->kind, ids[0], ids[1], ids[2]));
}

static enum course set_files(struct call *call)
{
	struct persona persona = *caller(call);
	uint32_t before = persona_set_files(&persona, call->rule->kind, call->arguments[0]);
	persona_give(call->personas, call->pid, &persona);
	return call_answer(call, before);
}

static enum course set_groups(struct call *call)
{
	struct persona persona = *caller(call);
	persona.group_count = call->arguments[0];
	if (!persona_is_privileged(&persona))
		return call_answer(call, -EPERM);
	if (persona.group_count > ACCOUNT_GROUPS_MAX)
		return call_answer(call, -EINVAL);
	memset(persona.groups, 0, sizeof(persona.groups));
	size_t size = persona.group_count * sizeof(gid_t);
	return change(call, &persona, call_read(call, call->arguments[1], persona.groups, size));
}

/* Some programs leave root first, and its group afterwards. */
static enum course keep_capabilities(struct call *call)
{
	struct persona persona = *caller(call);
	if (persona.ids[USER_IDS][ID_EFFECTIVE] == 0) {
		persona.keeps_capabilities = call->arguments[1] != 0;
		persona_give(call->personas, call->pid, &persona);
	}
	return COURSE_PASS;
}

/* su resets every limit, and must not reset the persona with them. */
static enum course set_limit(struct call *call)
{
	return call_answer(call, 0);
}

static enum course swap_limit(struct call *call)
{
	const struct rlimit none = { RLIM_INFINITY, RLIM_INFINITY };
	uint64_t address = call->arguments[3];
	return call_answer(call, address ? call_write(call, address, &none, sizeof(none)) : 0);
}

static enum course watch_peer(struct call *call)
{
	return (int)call->arguments[1] == SOL_SOCKET ? COURSE_WATCH : COURSE_PASS;
}

static void show_peer(const struct call *call)
{
	struct ucred peer;
	socklen_t size;
	if (call_read(call, call->arguments[4], &size, sizeof(size)) < 0 || size < sizeof(peer) ||
	    call_read(call, call->arguments[3], &peer, sizeof(peer)) < 0 || peer.pid == 0)
		return;
	struct owner owner = persona_seen(call->personas, peer.pid);
	peer = (struct ucred){ peer.pid, owner.uid, owner.gid };
	call_write(call, call->arguments[3], &peer, sizeof(peer));
}

static const struct rule RULES[] = {
	{ SYS_getuid, USER_IDS, get_real },
	{ SYS_getgid, GROUP_IDS, get_real },
	{ SYS_geteuid, USER_IDS, get_effective },
	{ SYS_getegid, GROUP_IDS, get_effective },
	{ SYS_getresuid, USER_IDS, get_three },
	{ SYS_getresgid, GROUP_IDS, get_three },
	{ SYS_setuid, USER_IDS, set_one },
	{ SYS_setgid, GROUP_IDS, set_one },
	{ SYS_setreuid, USER_IDS, set_two },
	{ SYS_setregid, GROUP_IDS, set_two },
	{ SYS_setresuid, USER_IDS, set_three },
	{ SYS_setresgid, GROUP_IDS, set_three },
	{ SYS_setfsuid, USER_IDS, set_files },
	{ SYS_setfsgid, GROUP_IDS, set_files },
	{ SYS_getgroups, .before = get_groups },
	{ SYS_setgroups, .before = set_groups },
	{ SYS_prctl, .before = keep_capabilities, .only = { 0, .value = PR_SET_KEEPCAPS } },
	{ SYS_setrlimit, .before = set_limit, .only = { 0, .value = PERSONA_LIMIT } },
	{ SYS_prlimit64, .before = swap_limit, .only = { 1, .value = PERSONA_LIMIT } },
	{ SYS_getsockopt, .before = watch_peer, show_peer, .only = { 2, .value = SO_PEERCRED } },
};

const struct rules ID_RULES = { RULES, COUNT_OF(RULES) };
