/* Which system calls a sandbox or a broker may make. The filters are generated from this at build
 * time. */
#pragma once

#include "base/util.h"

enum verdict {
	VERDICT_UNKNOWN, /* ENOSYS, so that programs fall back as on an older kernel */
	VERDICT_ALLOW,
	VERDICT_FORBID, /* EPERM */
	VERDICT_UNKNOWN_AND_REPORTED,

	/* These depend on an argument. */
	VERDICT_NO_NAMESPACES,
	VERDICT_UNSHARE,
	VERDICT_MOUNT,
	VERDICT_ONLY_NESTED,
	VERDICT_OPEN_TREE,
	VERDICT_FSMOUNT,
	VERDICT_HOST_NAME,
	VERDICT_NO_SETID_IN_1,
	VERDICT_NO_SETID_IN_2,
	VERDICT_NO_SETID_IN_3,
	VERDICT_CHMOD_IN_1,
	VERDICT_CHMOD_IN_2,
	VERDICT_SECCOMP,
	VERDICT_FCNTL,
	VERDICT_IOCTL,
	VERDICT_SOCKET,
	VERDICT_PERSONALITY,
	VERDICT_FALLOCATE,
	VERDICT_RENAME,
	VERDICT_SETNS,
	VERDICT_SETXATTR,
	VERDICT_ONE_UID,
	VERDICT_TWO_UIDS,
	VERDICT_THREE_UIDS,
	VERDICT_ONE_GID,
	VERDICT_TWO_GIDS,
	VERDICT_THREE_GIDS,
	VERDICT_OWNER_IN_1,
	VERDICT_OWNER_IN_2,

	/* For the broker. */
	VERDICT_ONLY_THREADS,
	VERDICT_ONLY_READING,
	VERDICT_ONLY_TCP_AND_UDP,
	VERDICT_ONLY_FIONREAD,
	VERDICT_ONLY_FLAGS,
	VERDICT_COUNT,
};

/* Bits that choose a filter. The broker's goes with no other. */
#define FILTER_FOR_DISK_LIMIT 1U
#define FILTER_FOR_OVERLAY 2U
#define FILTER_FOR_SUDO 4U
#define FILTER_FOR_ENGINE 8U
#define FILTER_FOR_NESTED 16U
#define FILTER_FOR_BROKER 32U

/* This bit chooses none. It has the caller's ids put in place of the two stand-ins, and so refuses
 * all other ids. Without it, any id passes. */
#define FILTER_FOR_ONE_USER 64U
#define FILTER_OWN_UID 0xfffffffeU
#define FILTER_OWN_GID 0xfffffffdU

/* Nor does this. With FILTER_FOR_DISK_LIMIT, it lets a small fallocate pass, since musl has no
 * fallback for one. The stand-in is for the least length that is refused. */
#define FILTER_FOR_SMALL_FALLOCATE 128U
#define FILTER_REFUSED_LENGTH 0xfffffffcU
#define FILTER_SMALL_FALLOCATE_BYTES (16U << 20)

/* Nor this. With FILTER_FOR_NESTED, it allows cgroup namespaces. The stand-in is for the flags that
 * are refused. */
#define FILTER_FOR_CGROUPS 256U
#define FILTER_REFUSED_NAMESPACES 0xfffffffbU

/* Nor this. It lets the caller add a filter with a listener. Otherwise the command could add one
 * once ours has closed, and let the calls that we are asked about pass. */
#define FILTER_FOR_LATER_LISTENER 512U
#define FILTER_REFUSED_LISTENER 0xfffffffaU

/* Nor this. The refusals that have the mark in their `jt` are left to the listener, if there is
 * one, so that it can name them. See supervisor/refused_calls.h. */
#define FILTER_FOR_REPORTS 1024U
#define FILTER_REPORT_MARK 1

/* Nor this. It refuses what the owner of a template's file could do to the others who see it. The
 * stand-in is for the least fcntl command that is looked at. */
#define FILTER_FOR_TEMPLATE 2048U
#define FILTER_CHECKED_FCNTL 0xfffffff9U

struct syscall_group {
	enum verdict verdict;
	const char *names; /* parted by spaces */
};

/* Each ends with a group that has no names. */
extern const struct syscall_group SYSCALL_GROUPS[], BROKER_SYSCALL_GROUPS[];
