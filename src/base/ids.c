#include "base/ids.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/accounts.h"
#include "base/helper.h"
#include "base/nss.h"
#include "base/program.h"
#include "base/tree.h"

/* Above what useradd and systemd hand out, and below the ids that some programs take as negative.
 */
#define ROOT_FIRST_ID 0x70000000U
#define MAP_BYTES_MAX 4096
#define GETSUBIDS "/usr/bin/getsubids"

/* They are setuid, so they are never looked for on PATH. */
static const char *const MAPPERS[] = { "/usr/bin/newuidmap", "/usr/bin/newgidmap" };

static bool read_number(const char **at, char end, uint64_t *number)
{
	size_t size = strspn(*at, "0123456789");
	if (size == 0 || size > 10 || ((*at)[size] != end && ((*at)[size] || end != '\n')))
		return false;
	*number = strtoull(*at, NULL, 10);
	*at += size + (end == ':');
	return true;
}

uint32_t ids_parse(const char *text, const char *name, uid_t uid)
{
	for (const char *line = text; *line; line += strcspn(line, "\n"), line += *line == '\n') {
		uint64_t owner, first, count;
		const char *at = name ? after_prefix(line, name) : NULL;
		if (at && *at == ':')
			at++;
		else if (at = line, !read_number(&at, ':', &owner) || owner != uid)
			continue;
		if (read_number(&at, ':', &first) && read_number(&at, '\n', &count) && first > 0 &&
		    count >= IDS_COUNT && first + IDS_COUNT < UINT32_MAX &&
		    (uid < first || uid >= first + IDS_COUNT))
			return (uint32_t)first;
	}
	return 0;
}

/* In a container, few of the host's ids may exist. */
static bool is_mapped(const char *own_map, uint64_t wanted)
{
	char text[MAP_BYTES_MAX], *at = text;
	read_small(AT_FDCWD, own_map, text, sizeof(text));
	for (uint64_t count = 1; count > 0;) {
		uint64_t first = strtoull(at, &at, 10);
		strtoull(at, &at, 10);
		count = strtoull(at, &at, 10);
		if (first <= wanted && wanted + IDS_COUNT <= first + count)
			return true;
	}
	return false;
}

/* Turns each line of getsubids, "INDEX: NAME FIRST COUNT", into one of /etc/subuid. */
static bool ask_for_ranges(bool is_groups, const char *name, struct text *ranges)
{
	AUTO_TEXT struct text answer = { 0 };
	const char *for_users[] = { GETSUBIDS, name, NULL },
		   *for_groups[] = { GETSUBIDS, "-g", name, NULL };
	if (!nss_has_service("subid") || !nss_ask(is_groups ? for_groups : for_users, &answer))
		return false;
	for (char *rest = answer.data, *line; (line = strsep(&rest, "\n"));) {
		char *count = strrchr(line, ' ');
		const char *first = count ? memrchr(line, ' ', (size_t)(count - line)) : NULL;
		if (first)
			text_printf(ranges, "%s:%.*s:%s\n", name, (int)(count - first - 1),
				    first + 1, count + 1);
	}
	return true;
}

/* As for newuidmap, a name service takes the place of the files. */
static uint32_t find_range(bool is_groups, const char *name)
{
	const char *own_map = is_groups ? "/proc/self/gid_map" : "/proc/self/uid_map";
	AUTO_TEXT struct text text = { 0 };
	if (!ask_for_ranges(is_groups, name, &text))
		read_trusted(is_groups ? "/etc/subgid" : "/etc/subuid", IDS_FILE_BYTES_MAX, &text);
	uint32_t first = ids_parse(text_string(&text), name, geteuid());
	if (first == 0 && geteuid() == 0)
		first = ROOT_FIRST_ID;
	return first > 0 && is_mapped(own_map, first) ? first : 0;
}

struct ids ids_find(void)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *name = "root", *home;
	if (geteuid() != 0 && (access(MAPPERS[0], X_OK) < 0 || access(MAPPERS[1], X_OK) < 0 ||
			       !accounts_find(&pool, geteuid(), &name, &home)))
		return (struct ids){ 0 };
	uid_t uid = find_range(false, name);
	gid_t gid = uid > 0 ? find_range(true, name) : 0;
	return gid > 0 ? (struct ids){ true, uid, gid } : (struct ids){ 0 };
}

const char *ids_tag(struct pool *pool, const struct ids *ids)
{
	return ids->has_range ? pool_printf(pool, "%u.%u", ids->first_uid, ids->first_gid) : "own";
}

static int write_map(pid_t pid, bool is_groups, uint32_t first, uint32_t own, uint32_t host_own,
		     struct error *err)
{
	uint32_t below = (uint32_t)min_u64(own, IDS_COUNT);
	const uint32_t rows[][3] = {
		{ own, host_own, 1 },
		{ 0, first, below },
		{ own + 1, first + own + 1, (uint32_t)excess(IDS_COUNT, (uint64_t)own + 1) },
		{ IDS_COUNT, first + own, own < IDS_COUNT },
	};
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text lines = { 0 };
	struct strings argv = { 0 };
	strings_add(&pool, &argv, MAPPERS[is_groups]);
	strings_add(&pool, &argv, pool_printf(&pool, "%d", pid));
	for (size_t i = 0; i < COUNT_OF(rows); i++) {
		for (size_t j = 0; rows[i][2] > 0 && j < 3; j++) {
			strings_add(&pool, &argv, pool_printf(&pool, "%u", rows[i][j]));
			text_printf(&lines, "%u%c", rows[i][j], j < 2 ? ' ' : '\n');
		}
	}
	if (pool_check(&pool, err) < 0)
		return err->code;
	if (geteuid() == 0) {
		int status = write_setting(
			AT_FDCWD, pool_printf(&pool, "/proc/%d/%cid_map", pid, "ug"[is_groups]),
			"%s", text_string(&lines));
		return status < 0 ? fail(err, status, "map the subordinate ids") : 0;
	}
	int pidfd =
		program_start(MAPPERS[is_groups], argv.items, (const char *const[]){ NULL }, -1);
	if (pidfd >= 0 && program_wait(&pidfd))
		return 0;
	return refuse(
		err,
		"%s would not map the ids that /etc/sub%cid gives you. It must be setuid root, on a mount that allows that",
		MAPPERS[is_groups], "ug"[is_groups]);
}

int ids_map(const struct ids *ids, pid_t pid, uid_t uid, uid_t host_uid, gid_t gid, gid_t host_gid,
	    struct error *err)
{
	return write_map(pid, false, ids->first_uid, uid, host_uid, err)
		       ?: write_map(pid, true, ids->first_gid, gid, host_gid, err);
}

static int enter_alone(uid_t as_uid, gid_t as_gid, struct error *err)
{
	uid_t uid = geteuid();
	gid_t gid = getegid();
	int status = unshare(CLONE_NEWUSER) < 0 ? -errno : 0;
	status = status ?: write_setting(AT_FDCWD, "/proc/self/setgroups", "deny");
	status = status ?: write_setting(AT_FDCWD, "/proc/self/uid_map", "%u %u 1", as_uid, uid);
	status = status ?: write_setting(AT_FDCWD, "/proc/self/gid_map", "%u %u 1", as_gid, gid);
	return status < 0 ? fail_namespace(err, status, "create a user namespace") : 0;
}

/* Only a process outside can map a range, so a child makes the namespace, and we follow it in. */
static int enter_with_range(const struct ids *ids, uid_t as_uid, gid_t as_gid, struct error *err)
{
	pid_t pid = program_fork_user_namespace();
	if (pid < 0)
		return fail_namespace(err, pid, "create a user namespace");
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/ns/user", pid);
	int status = ids_map(ids, pid, as_uid, geteuid(), as_gid, getegid(), err);
	AUTO_CLOSE int fd = open_trusted(AT_FDCWD, path, O_RDONLY);
	kill(pid, SIGKILL);
	waitpid(pid, NULL, __WALL);
	if (status == 0 && (fd < 0 || setns(fd, CLONE_NEWUSER) < 0))
		return fail_namespace(err, fd < 0 ? fd : -errno, "enter a user namespace");
	return status;
}

int ids_enter(const struct ids *ids, struct error *err)
{
	return ids->has_range ? enter_with_range(ids, IDS_COUNT, IDS_COUNT, err)
			      : enter_alone(0, 0, err);
}

void ids_take_rights(void)
{
	struct error ignored;
	struct ids ids = geteuid() == 0 ? (struct ids){ 0 } : ids_find();
	if (geteuid() != 0 &&
	    (!ids.has_range || enter_with_range(&ids, geteuid(), getegid(), &ignored) < 0))
		enter_alone(geteuid(), getegid(), &ignored);
}

struct job_with_ids {
	const struct ids *ids;
	int (*job)(void *context, struct error *err);
	void *context;
};

static int enter_and_work(void *context, struct error *err)
{
	const struct job_with_ids *work = context;
	pid_t parent = getppid();
	if (ids_enter(work->ids, err) < 0)
		return err->code;

	/* A change of credentials clears this. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || getppid() != parent)
		return fail(err, -ESRCH, "tie a helper's life to hutch");
	return work->job(work->context, err);
}

int ids_run(const struct ids *ids, int (*job)(void *context, struct error *err), void *context,
	    struct error *err)
{
	return helper_run(
		(struct helper){ enter_and_work, &(struct job_with_ids){ ids, job, context } },
		err);
}

struct removal {
	int folder_fd;
	const char *name;
};

static int remove_tree(void *context, struct error *err)
{
	const struct removal *removal = context;
	int status = tree_remove(removal->folder_fd, removal->name);
	return status < 0 ? fail(err, status, "remove %s", removal->name) : 0;
}

int ids_remove_tree(const struct ids *ids, int folder_fd, const char *name, struct error *err)
{
	struct removal removal = { folder_fd, name };
	return ids->has_range && geteuid() != 0 ? ids_run(ids, remove_tree, &removal, err)
						: remove_tree(&removal, err);
}
