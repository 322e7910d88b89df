/* The calls that set or tell the ids of a process, by the rules of credentials(7). */
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "rootfs/sudo/calls.h"

static const struct fake_ids *caller(const struct call *call)
{
	return fake_ids_get(call->table, call->pid);
}

static enum call_action get_real(struct call *call)
{
	return call_answer(call, caller(call)->of[call->rule->kind].real);
}

static enum call_action get_effective(struct call *call)
{
	return call_answer(call, caller(call)->of[call->rule->kind].effective);
}

static enum call_action get_res(struct call *call)
{
	const struct id_set *set = &caller(call)->of[call->rule->kind];
	const uint32_t ids[] = { set->real, set->effective, set->saved };
	for (size_t i = 0; i < COUNT_OF(ids); i++)
		if (call_write(call, call->arguments[i], &ids[i], sizeof(*ids)) < 0)
			return call_answer(call, -EFAULT);
	return call_answer(call, 0);
}

static enum call_action get_groups(struct call *call)
{
	const struct fake_ids *ids = caller(call);
	int room = (int)call->arguments[0], count = (int)ids->group_count;
	if (room == 0)
		return call_answer(call, count);
	if (room < count)
		return call_answer(call, -EINVAL);
	size_t size = ids->group_count * sizeof(gid_t);
	return call_answer(call, call_write(call, call->arguments[1], ids->groups, size) ?: count);
}

static uint32_t id_or(uint32_t id, uint32_t present)
{
	return id == ID_UNCHANGED ? present : id;
}

static bool may_take(const struct fake_ids *ids, const struct id_set *set, uint32_t id)
{
	return id == ID_UNCHANGED || fake_ids_are_privileged(ids) || id == set->real ||
	       id == set->effective || id == set->saved;
}

static enum call_action change_ids(struct call *call, uint32_t real, uint32_t effective,
				   uint32_t saved)
{
	struct fake_ids ids = *caller(call);
	struct id_set *set = &ids.of[call->rule->kind];
	if (!may_take(&ids, set, real) || !may_take(&ids, set, effective) ||
	    !may_take(&ids, set, saved))
		return call_answer(call, -EPERM);
	set->real = id_or(real, set->real);
	set->effective = set->fs = id_or(effective, set->effective);
	set->saved = id_or(saved, set->saved);
	return call_answer(call, fake_ids_set(call->table, call->pid, &ids));
}

static enum call_action set_id(struct call *call)
{
	const struct fake_ids *ids = caller(call);
	const struct id_set *set = &ids->of[call->rule->kind];
	uint32_t id = call->arguments[0];
	if (id == ID_UNCHANGED)
		return call_answer(call, -EINVAL);
	if (fake_ids_are_privileged(ids))
		return change_ids(call, id, id, id);
	if (id != set->real && id != set->saved)
		return call_answer(call, -EPERM);
	return change_ids(call, ID_UNCHANGED, id, ID_UNCHANGED);
}

static enum call_action set_re(struct call *call)
{
	const struct fake_ids *ids = caller(call);
	const struct id_set *set = &ids->of[call->rule->kind];
	uint32_t real = call->arguments[0], effective = call->arguments[1];
	if (real == ID_UNCHANGED && id_or(effective, set->real) == set->real)
		return change_ids(call, real, effective, ID_UNCHANGED);
	if (real != ID_UNCHANGED && real != set->real && real != set->effective &&
	    !fake_ids_are_privileged(ids))
		return call_answer(call, -EPERM);
	return change_ids(call, real, effective, id_or(effective, set->effective));
}

static enum call_action set_res(struct call *call)
{
	return change_ids(call, call->arguments[0], call->arguments[1], call->arguments[2]);
}

static enum call_action set_fs(struct call *call)
{
	struct fake_ids ids = *caller(call);
	struct id_set *set = &ids.of[call->rule->kind];
	uint32_t id = call->arguments[0], before = set->fs;
	if (may_take(&ids, set, id))
		set->fs = id_or(id, before);
	fake_ids_set(call->table, call->pid, &ids);
	return call_answer(call, before);
}

static enum call_action set_groups(struct call *call)
{
	struct fake_ids ids = *caller(call);
	ids.group_count = call->arguments[0];
	if (!fake_ids_are_privileged(&ids))
		return call_answer(call, -EPERM);
	if (ids.group_count > ACCOUNT_GROUPS_MAX)
		return call_answer(call, -EINVAL);
	memset(ids.groups, 0, sizeof(ids.groups));
	size_t size = ids.group_count * sizeof(gid_t);
	if (call_read(call, call->arguments[1], ids.groups, size) < 0)
		return call_answer(call, -EFAULT);
	return call_answer(call, fake_ids_set(call->table, call->pid, &ids));
}

/* Some programs leave root first, and its group afterwards. */
static enum call_action keep_capabilities(struct call *call)
{
	struct fake_ids ids = *caller(call);
	if (ids.of[USER_IDS].effective == 0) {
		ids.keeps_capabilities = call->arguments[1] != 0;
		fake_ids_set(call->table, call->pid, &ids);
	}
	return CALL_CONTINUE;
}

/* su resets every limit, and must not reset the ids with them. */
static enum call_action set_limit(struct call *call)
{
	return call_answer(call, 0);
}

static enum call_action swap_limit(struct call *call)
{
	const struct rlimit none = { RLIM_INFINITY, RLIM_INFINITY };
	uint64_t address = call->arguments[3];
	return call_answer(call, address ? call_write(call, address, &none, sizeof(none)) : 0);
}

static enum call_action enter_getsockopt(struct call *call)
{
	return (int)call->arguments[1] == SOL_SOCKET ? CALL_STOP_AT_EXIT : CALL_CONTINUE;
}

static void show_peer(const struct call *call)
{
	struct ucred peer;
	socklen_t size;
	if (call_read(call, call->arguments[4], &size, sizeof(size)) < 0 || size < sizeof(peer) ||
	    call_read(call, call->arguments[3], &peer, sizeof(peer)) < 0 || peer.pid == 0)
		return;
	struct owner owner = fake_ids_effective(call->table, peer.pid);
	peer = (struct ucred){ peer.pid, owner.uid, owner.gid };
	call_write(call, call->arguments[3], &peer, sizeof(peer));
}

static const struct rule RULES[] = {
	{ SYS_getuid, USER_IDS, get_real },
	{ SYS_getgid, GROUP_IDS, get_real },
	{ SYS_geteuid, USER_IDS, get_effective },
	{ SYS_getegid, GROUP_IDS, get_effective },
	{ SYS_getresuid, USER_IDS, get_res },
	{ SYS_getresgid, GROUP_IDS, get_res },
	{ SYS_setuid, USER_IDS, set_id },
	{ SYS_setgid, GROUP_IDS, set_id },
	{ SYS_setreuid, USER_IDS, set_re },
	{ SYS_setregid, GROUP_IDS, set_re },
	{ SYS_setresuid, USER_IDS, set_res },
	{ SYS_setresgid, GROUP_IDS, set_res },
	{ SYS_setfsuid, USER_IDS, set_fs },
	{ SYS_setfsgid, GROUP_IDS, set_fs },
	{ SYS_getgroups, .at_entry = get_groups },
	{ SYS_setgroups, .at_entry = set_groups },
	{ SYS_prctl, .at_entry = keep_capabilities, .only = { 0, .value = PR_SET_KEEPCAPS } },
	{ SYS_setrlimit, .at_entry = set_limit, .only = { 0, .value = FAKE_IDS_RLIMIT } },
	{ SYS_prlimit64, .at_entry = swap_limit, .only = { 1, .value = FAKE_IDS_RLIMIT } },
	{ SYS_getsockopt, .at_entry = enter_getsockopt, show_peer,
	  .only = { 2, .value = SO_PEERCRED } },
};

const struct rules ID_RULES = { RULES, COUNT_OF(RULES) };
