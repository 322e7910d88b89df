/* Interprets the generated filters of both architectures, whichever this machine has. */
#include "unit.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "init/seccomp_filters.h"
#include "init/syscalls.h"

#define REFUSED(code) (SECCOMP_RET_ERRNO | (code))
#define X32_BIT 0x40000000

static const struct target {
	uint32_t arch;
	const struct sock_filter *plain, *disk, *broker, *sudo, *engine, *nested;
} TARGETS[] = {
	{ SCMP_ARCH_X86_64, FILTER_X86_64_0, FILTER_X86_64_1, FILTER_X86_64_32, FILTER_X86_64_4,
	  FILTER_X86_64_8, FILTER_X86_64_16 },
	{ SCMP_ARCH_AARCH64, FILTER_ARM64_0, FILTER_ARM64_1, FILTER_ARM64_32, FILTER_ARM64_4,
	  FILTER_ARM64_8, FILTER_ARM64_16 },
};

#define FOR_EACH_TARGET()                                                                          \
	for (const struct target *target = TARGETS; target < TARGETS + COUNT_OF(TARGETS); target++)

static uint32_t interpret(const struct sock_filter *at, struct seccomp_data data)
{
	for (uint32_t value = 0;; at++) {
		if (at->code == (BPF_RET | BPF_K))
			return at->k;
		if (at->code == (BPF_LD | BPF_W | BPF_ABS)) {
			memcpy(&value, (const char *)&data + at->k, sizeof(value));
			continue;
		}
		assert_int_equal(BPF_CLASS(at->code), BPF_JMP);
		bool holds = BPF_OP(at->code) == BPF_JEQ   ? value == at->k
			     : BPF_OP(at->code) == BPF_JGE ? value >= at->k
							   : (value & at->k) != 0;
		at += holds ? at->jt : at->jf;
	}
}

static uint32_t call(const struct target *target, const char *name, uint64_t a, uint64_t b,
		     uint64_t c, uint64_t d)
{
	int number = seccomp_syscall_resolve_name_arch(target->arch, name);
	assert_true(number >= 0);
	return interpret(target->plain,
			 (struct seccomp_data){ number, target->arch, .args = { a, b, c, d } });
}

static enum verdict listed_verdict(const char *name)
{
	AUTO_POOL struct pool pool = { 0 };
	for (const struct syscall_group *group = SYSCALL_GROUPS; name && group->names; group++)
		if (strstr(pool_printf(&pool, " %s ", group->names),
			   pool_printf(&pool, " %s ", name)))
			return group->verdict;
	return VERDICT_UNKNOWN;
}

TEST(every_number_gets_its_listed_verdict)
{
	static const uint32_t ACTIONS[] = { [VERDICT_UNKNOWN] = REFUSED(ENOSYS),
					    [VERDICT_ALLOW] = SECCOMP_RET_ALLOW,
					    [VERDICT_FORBID] = REFUSED(EPERM),
					    [VERDICT_UNKNOWN_AND_REPORTED] = REFUSED(ENOSYS) };
	FOR_EACH_TARGET () {
		for (int number = 0; number < 2000; number++) {
			char *name = seccomp_syscall_resolve_num_arch(target->arch, number);
			enum verdict verdict = listed_verdict(name);
			free(name);
			struct seccomp_data data = { number, target->arch };
			if (verdict < COUNT_OF(ACTIONS)) {
				assert_int_equal(interpret(target->plain, data), ACTIONS[verdict]);
				assert_int_equal(interpret(target->disk, data), ACTIONS[verdict]);
				assert_int_equal(interpret(target->nested, data), ACTIONS[verdict]);
				assert_int_equal(interpret(target->sudo, data), ACTIONS[verdict]);
			}
			data.nr |= X32_BIT;
			assert_int_equal(interpret(target->plain, data), REFUSED(ENOSYS));
			data = (struct seccomp_data){ number, SCMP_ARCH_X86 };
			assert_int_equal(interpret(target->plain, data), SECCOMP_RET_USER_NOTIF);
			assert_int_equal(interpret(target->broker, data), REFUSED(ENOSYS));
		}
	}
}

TEST(dangerous_calls_are_unknown)
{
	static const char *const NAMES[] = {
		"bpf",         "keyctl",          "add_key", "request_key", "io_uring_setup",
		"userfaultfd", "perf_event_open", "clone3",  "openat2",     "fsopen",
		"open_tree",   "pidfd_getfd"
	};
	FOR_EACH_TARGET ()
		for (size_t i = 0; i < COUNT_OF(NAMES); i++)
			assert_int_equal(call(target, NAMES[i], 0, 0, 0, 0), REFUSED(ENOSYS));
}

TEST(arguments_are_checked)
{
	const uint64_t high = UINT64_C(1) << 32;
	FOR_EACH_TARGET () {
		assert_int_equal(call(target, "clone", CLONE_VM | CLONE_THREAD, 0, 0, 0),
				 SECCOMP_RET_ALLOW);
		assert_int_equal(call(target, "clone", CLONE_NEWUSER, 0, 0, 0), REFUSED(EPERM));
		assert_int_equal(call(target, "unshare", CLONE_NEWNS, 0, 0, 0), REFUSED(EPERM));
		assert_int_equal(call(target, "ioctl", 0, TCGETS, 0, 0), SECCOMP_RET_ALLOW);
		assert_int_equal(call(target, "ioctl", 0, high | TIOCSTI, 0, 0), REFUSED(EPERM));
		assert_int_equal(call(target, "fchmod", 0, 01777, 0, 0), SECCOMP_RET_ALLOW);
		assert_int_equal(call(target, "fchmod", 0, 04755, 0, 0), REFUSED(EPERM));
		assert_int_equal(call(target, "fchmodat", 0, 0, 04755, 0), REFUSED(EPERM));
		assert_int_equal(call(target, "fchmodat", 0, 0, 02755, 0), SECCOMP_RET_USER_NOTIF);
		assert_int_equal(call(target, "fchmod", 0, 06755, 0, 0), REFUSED(EPERM));
		assert_int_equal(call(target, "socket", AF_INET, SOCK_SEQPACKET, 0, 0),
				 REFUSED(EPROTONOSUPPORT));
		assert_int_equal(call(target, "mknodat", 0, 0, 02755, 0), REFUSED(EPERM));
		assert_int_equal(call(target, "openat", 0, 0, 0, 02755), REFUSED(EPERM));
		assert_int_equal(call(target, "socket", AF_INET6, SOCK_STREAM, 0, 0),
				 SECCOMP_RET_ALLOW);
		assert_int_equal(call(target, "socket", AF_INET, SOCK_STREAM, 132, 0),
				 REFUSED(EPROTONOSUPPORT));
		assert_int_equal(call(target, "socket", AF_VSOCK, SOCK_STREAM, 0, 0),
				 REFUSED(EAFNOSUPPORT));
	}
}

TEST(each_id_is_our_own_or_left_as_it_is)
{
	const uint32_t uid = FILTER_OWN_UID, gid = FILTER_OWN_GID;
	const struct {
		const char *name;
		uint32_t ids[4]; /* 0 for an argument that is no id */
	} cases[] = {
		{ "setuid", { uid } },
		{ "setreuid", { uid, uid } },
		{ "setresuid", { uid, uid, uid } },
		{ "setgid", { gid } },
		{ "setregid", { gid, gid } },
		{ "setresgid", { gid, gid, gid } },
		{ "fchown", { 0, uid, gid } },
		{ "fchownat", { 0, 0, uid, gid } },
	};
	FOR_EACH_TARGET () {
		for (size_t i = 0; i < COUNT_OF(cases); i++) {
			for (size_t changed = 0; changed < 4; changed++) {
				uint32_t ids[4];
				memcpy(ids, cases[i].ids, sizeof(ids));
				uint32_t to_stranger =
					ids[changed] ? REFUSED(EPERM) : SECCOMP_RET_ALLOW;
				ids[changed] = 7;
				assert_int_equal(
					call(target, cases[i].name, ids[0], ids[1], ids[2], ids[3]),
					to_stranger);
				ids[changed] = UINT32_MAX;
				assert_int_equal(
					call(target, cases[i].name, ids[0], ids[1], ids[2], ids[3]),
					SECCOMP_RET_ALLOW);
			}
		}
	}
}

TEST(sudo_may_enter_a_user_namespace_and_no_other)
{
	FOR_EACH_TARGET () {
		const struct target *sudo = &(struct target){ target->arch, target->sudo };
		assert_int_equal(call(target, "setns", 3, CLONE_NEWUSER, 0, 0), REFUSED(EPERM));
		assert_int_equal(call(sudo, "setns", 3, CLONE_NEWUSER, 0, 0),
				 SECCOMP_RET_USER_NOTIF);
		assert_int_equal(call(sudo, "setns", 3, 0, 0, 0), REFUSED(EPERM));
		assert_int_equal(call(sudo, "setns", 3, CLONE_NEWUSER | CLONE_NEWNS, 0, 0),
				 REFUSED(EPERM));
		assert_int_equal(call(sudo, "fchmod", 0, 04755, 0, 0), SECCOMP_RET_USER_NOTIF);
		assert_int_equal(call(sudo, "openat", 0, 0, 0, 04755), REFUSED(EPERM));
		assert_int_equal(call(sudo, "fsetxattr", 0, 0, 0, 20), REFUSED(EOPNOTSUPP));
		assert_int_equal(call(sudo, "fsetxattr", 0, 0, 0, 21), SECCOMP_RET_ALLOW);
	}
}

TEST(space_cannot_be_reserved_under_a_disk_limit)
{
	FOR_EACH_TARGET () {
		struct seccomp_data data = { seccomp_syscall_resolve_name_arch(target->arch,
									       "fallocate"),
					     target->arch, .args[3] = UINT64_C(1) << 32 };
		assert_int_equal(interpret(target->plain, data), SECCOMP_RET_ALLOW);
		assert_int_equal(interpret(target->disk, data), REFUSED(EOPNOTSUPP));
		data.args[3] = FILTER_REFUSED_LENGTH;
		assert_int_equal(interpret(target->disk, data), REFUSED(EOPNOTSUPP));
		data.args[3]--;
		assert_int_equal(interpret(target->disk, data), SECCOMP_RET_ALLOW);
	}
}

TEST(the_broker_has_only_threads_sockets_and_files_to_read)
{
	static const struct {
		const char *name;
		uint64_t a, b, c;
		bool is_allowed;
	} CASES[] = {
		{ "socket", AF_INET6, SOCK_STREAM | SOCK_NONBLOCK, 0, true },
		{ "socket", AF_UNIX, SOCK_STREAM },
		{ "socket", AF_INET, SOCK_RAW, 255 },
		{ "openat", 0, 0, O_RDONLY | O_CLOEXEC, true },
		{ "openat", 0, 0, O_RDWR },
		{ "openat", 0, 0, O_RDONLY | O_TRUNC },
		{ "clone", CLONE_VM | CLONE_THREAD, 0, 0, true },
		{ "clone", CLONE_VM },
		{ "ioctl", 0, TIOCSTI },
		{ "fcntl", 0, F_SETOWN },
		{ "execve" },
		{ "kill" },
		{ "ptrace" },
		{ "bind" },
		{ "unlinkat" },
		{ "renameat" },
	};
	FOR_EACH_TARGET () {
		const struct target broker = { target->arch, target->broker };
		for (size_t i = 0; i < COUNT_OF(CASES); i++)
			assert_int_equal(call(&broker, CASES[i].name, CASES[i].a, CASES[i].b,
					      CASES[i].c, 0) == SECCOMP_RET_ALLOW,
					 CASES[i].is_allowed);
	}
}

TEST(an_engine_may_mount_but_make_no_setuid_file)
{
	FOR_EACH_TARGET () {
		const struct target engine = { target->arch, target->engine };
		assert_int_equal(call(target, "mount", 0, 0, 0, 0), REFUSED(EPERM));
		assert_int_equal(call(&engine, "mount", 0, 0, 0, 0), SECCOMP_RET_ALLOW);
		assert_int_equal(call(&engine, "unshare", CLONE_NEWUSER, 0, 0, 0),
				 SECCOMP_RET_ALLOW);
		assert_int_equal(call(&engine, "unshare", CLONE_NEWCGROUP, 0, 0, 0),
				 REFUSED(EPERM));
		assert_int_equal(call(&engine, "mq_open", 0, 0, 04755, 0), REFUSED(EPERM));
		assert_int_equal(call(&engine, "fchmod", 0, 04755, 0, 0), REFUSED(EPERM));
		assert_int_equal(call(&engine, "openat", 0, 0, 0, 02755), REFUSED(EPERM));
		assert_int_equal(call(&engine, "fsetxattr", 0, 0, 0, 20), REFUSED(EOPNOTSUPP));
		assert_int_equal(call(&engine, "bpf", 0, 0, 0, 0), REFUSED(ENOSYS));
	}
}

TEST(a_nested_mount_namespace_begins_as_a_whole_copy)
{
	const uint32_t empty_namespace = 0x100000, tree_namespace = 2;
	FOR_EACH_TARGET () {
		const struct target *nested = &(struct target){ target->arch, target->nested };
		assert_int_equal(call(nested, "open_tree", 0, 0, 1, 0), SECCOMP_RET_ALLOW);
		assert_int_equal(call(nested, "open_tree", 0, 0, tree_namespace, 0),
				 REFUSED(EINVAL));
		assert_int_equal(call(nested, "fsmount", 0, 1, 0, 0), SECCOMP_RET_ALLOW);
		assert_int_equal(call(nested, "fsmount", 0, tree_namespace, 0, 0), REFUSED(EINVAL));
		assert_int_equal(call(nested, "unshare", empty_namespace, 0, 0, 0),
				 REFUSED(EINVAL));
		assert_int_equal(call(nested, "fchmod", 0, 04755, 0, 0), REFUSED(EPERM));
		assert_int_equal(call(nested, "fsetxattr", 0, 0, 0, 24), REFUSED(EOPNOTSUPP));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_number_gets_its_listed_verdict),
		cmocka_unit_test(dangerous_calls_are_unknown),
		cmocka_unit_test(arguments_are_checked),
		cmocka_unit_test(each_id_is_our_own_or_left_as_it_is),
		cmocka_unit_test(the_broker_has_only_threads_sockets_and_files_to_read),
		cmocka_unit_test(sudo_may_enter_a_user_namespace_and_no_other),
		cmocka_unit_test(an_engine_may_mount_but_make_no_setuid_file),
		cmocka_unit_test(a_nested_mount_namespace_begins_as_a_whole_copy),
		cmocka_unit_test(space_cannot_be_reserved_under_a_disk_limit),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
