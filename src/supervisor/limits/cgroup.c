#include "supervisor/limits/cgroup.h"

#include <limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/dir.h"

#define MOUNTS "/sys/fs/cgroup"
#define OWN_LEAF "hutch-supervisor"
#define MEMBERSHIP_BYTES_MAX 8192
#define MOVE_ROUNDS_MAX 16
#define ALL_CONTROLLERS ((1U << CONTROLLER_COUNT) - 1)

/* In the order of enum controller. Every v2 cgroup counts processor time. */
static const char *const V1_NAMES[] = { "memory", "pids", "cpu", "cpuacct", "blkio" };
static const char *const V2_NAMES[] = { "memory", "pids", "cpu", NULL, "io" };

bool cgroup_is_unified(void)
{
	struct statfs fs;
	return statfs(MOUNTS, &fs) == 0 && fs.f_type == CGROUP2_SUPER_MAGIC;
}

static unsigned parse_controllers(const char *list, const char *const *names)
{
	unsigned controllers = 0;
	for (size_t size; *(list += strspn(list, ", \n")); list += size) {
		size = strcspn(list, ", \n");
		for (unsigned i = 0; i < CONTROLLER_COUNT; i++)
			if (names[i] && strlen(names[i]) == size &&
			    strncmp(names[i], list, size) == 0)
				controllers |= 1U << i;
	}
	return controllers;
}

/* Opens our own cgroup in each hierarchy that has one of the `wanted` controllers. */
static size_t open_parents(int version, unsigned wanted, struct hierarchy found[CONTROLLER_COUNT])
{
	char text[MEMBERSHIP_BYTES_MAX], *rest = NULL;
	read_small(AT_FDCWD, "/proc/self/cgroup", text, sizeof(text));

	size_t count = 0;
	for (char *line = strtok_r(text, "\n", &rest); line && count < CONTROLLER_COUNT;
	     line = strtok_r(NULL, "\n", &rest)) {
		strsep(&line, ":");
		const char *name = strsep(&line, ":");
		if (!line || (name[0] == '\0') != (version == 2) || strstr(line, "/.."))
			continue;

		struct hierarchy *hierarchy = &found[count];
		*hierarchy = (struct hierarchy){ .parent_fd = -1, .fd = -1 };
		hierarchy->controllers = version == 2 ? wanted : parse_controllers(name, V1_NAMES);
		if (!(hierarchy->controllers & wanted))
			continue;
		char path[PATH_MAX];
		snprintf(hierarchy->name, sizeof(hierarchy->name), "%s", name);
		snprintf(path, sizeof(path), MOUNTS "/%s%s", name, line);
		hierarchy->parent_fd = open_trusted(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
		count += hierarchy->parent_fd >= 0;
	}
	return count;
}

/* A pid means something only in its own namespace, so names carry both. */
static void name_prefix(char prefix[CGROUP_NAME_MAX])
{
	struct stat namespace = { 0 };
	stat("/proc/self/ns/pid", &namespace);
	snprintf(prefix, CGROUP_NAME_MAX, "hutch-%lu-", (unsigned long)namespace.st_ino);
}

static unsigned read_controllers(int fd, const char *file)
{
	char text[256];
	read_small(fd, file, text, sizeof(text));
	return parse_controllers(text, V2_NAMES);
}

static void switch_controllers(int fd, unsigned controllers, char sign)
{
	for (unsigned i = 0; i < CONTROLLER_COUNT; i++)
		if (V2_NAMES[i] && (controllers & 1U << i))
			write_setting(fd, "cgroup.subtree_control", "%c%s", sign, V2_NAMES[i]);
}

/* Whether our cgroup is ours to arrange: no one else is in it, and no manager claims it. */
static bool is_ours(int fd)
{
	char members[64], alone[24];
	snprintf(alone, sizeof(alone), "%d\n", getpid());
	read_small(fd, "cgroup.procs", members, sizeof(members));
	return same(members, alone) &&
	       (!scope_has_manager() || fgetxattr(fd, "user.delegate", NULL, 0) > 0 ||
		fgetxattr(fd, "trusted.delegate", NULL, 0) > 0);
}

/* Those that we started while systemd was moving us. They may be starting more. */
static void bring_children(int fd)
{
	char members[MEMBERSHIP_BYTES_MAX];
	for (int round = 0; round < MOVE_ROUNDS_MAX &&
			    read_small(fd, "cgroup.procs", members, sizeof(members)) > 0;
	     round++)
		for (char *rest = members, *pid; (pid = strsep(&rest, "\n")) && rest;)
			write_setting(fd, OWN_LEAF "/cgroup.procs", "%s", pid);
}

/* A v2 cgroup that holds a process can't hand controllers down, so we step into a leaf. */
static bool step_aside(int fd, unsigned wanted)
{
	if (mkdirat(fd, OWN_LEAF, 0755) < 0)
		return false;
	if (write_setting(fd, OWN_LEAF "/cgroup.procs", "0") < 0) {
		unlinkat(fd, OWN_LEAF, AT_REMOVEDIR);
		return false;
	}
	bring_children(fd);
	switch_controllers(fd, wanted & read_controllers(fd, "cgroup.controllers"), '+');
	return true;
}

static void step_back(int fd)
{
	switch_controllers(fd, ALL_CONTROLLERS, '-');
	write_setting(fd, "cgroup.procs", "0");
	unlinkat(fd, OWN_LEAF, AT_REMOVEDIR);
}

static void adopt(struct cgroup *cgroup, struct hierarchy *hierarchy)
{
	if (mkdirat(hierarchy->parent_fd, cgroup->name, 0755) == 0) {
		hierarchy->fd =
			open_exact(hierarchy->parent_fd, cgroup->name, O_RDONLY | O_DIRECTORY);
		if (hierarchy->fd >= 0) {
			cgroup->hierarchies[cgroup->count++] = *hierarchy;
			cgroup->held |= hierarchy->controllers;
			return;
		}
		unlinkat(hierarchy->parent_fd, cgroup->name, AT_REMOVEDIR);
	}
	if (cgroup->moved_self)
		step_back(hierarchy->parent_fd);
	close_fd(&hierarchy->parent_fd);
}

static bool hands_down(int fd)
{
	return read_controllers(fd, "cgroup.subtree_control") & CONTROLLER_MEMORY;
}

bool cgroup_needs_scope(unsigned wanted)
{
	struct hierarchy found[CONTROLLER_COUNT];
	if (wanted == 0 || !scope_has_manager() || open_parents(2, wanted, found) == 0)
		return false;
	AUTO_CLOSE int fd = found[0].parent_fd;
	return !hands_down(fd) && !is_ours(fd);
}

void cgroup_request_scope(struct scope *scope, unsigned wanted, pid_t child)
{
	const char *names[CONTROLLER_COUNT + 1] = { 0 }, **next = names;
	for (unsigned i = 0; i < CONTROLLER_COUNT; i++)
		if (V2_NAMES[i] && (wanted & 1U << i))
			*next++ = V2_NAMES[i];
	scope_request(scope, child, names);
}

static void adopt_unified(struct cgroup *cgroup, struct hierarchy *own)
{
	own->controllers =
		read_controllers(own->parent_fd, "cgroup.subtree_control") | CONTROLLER_CPU_TIME;
	adopt(cgroup, own);
}

/* Systemd removes a scope, and all in it, once its last process ends. */
static void open_in_scope(struct cgroup *cgroup, unsigned wanted, struct scope *scope)
{
	struct hierarchy found[CONTROLLER_COUNT];
	uint64_t start_us = clock_now_us();
	if (!scope->is_requested)
		cgroup_request_scope(scope, wanted, 0);
	if (!scope_await(scope) || open_parents(2, wanted, found) == 0)
		return;
	step_aside(found[0].parent_fd, wanted);
	cgroup->scope_us = clock_now_us() - start_us;
	adopt_unified(cgroup, &found[0]);
}

static void open_unified(struct cgroup *cgroup, unsigned wanted, struct scope *scope)
{
	struct hierarchy found[CONTROLLER_COUNT], *own = &found[0];
	if (!scope->is_requested) {
		if (open_parents(2, wanted, found) == 0)
			return;
		if (hands_down(own->parent_fd) ||
		    (cgroup->moved_self =
			     is_ours(own->parent_fd) && step_aside(own->parent_fd, wanted))) {
			adopt_unified(cgroup, own);
			return;
		}
		close_fd(&own->parent_fd);
	}
	open_in_scope(cgroup, wanted, scope);
}

void cgroup_open(struct cgroup *cgroup, unsigned wanted, struct scope *scope)
{
	*cgroup = (struct cgroup){ .version = cgroup_is_unified() ? 2 : 1 };
	if (wanted == 0)
		return;
	name_prefix(cgroup->name);
	size_t used = strlen(cgroup->name);
	snprintf(cgroup->name + used, sizeof(cgroup->name) - used, "%d-%llx", getpid(),
		 (unsigned long long)clock_now_us());

	if (cgroup->version == 2) {
		open_unified(cgroup, wanted, scope);
		return;
	}
	struct hierarchy found[CONTROLLER_COUNT];
	for (size_t i = 0, count = open_parents(1, wanted, found); i < count; i++)
		adopt(cgroup, &found[i]);
}

void cgroup_close(struct cgroup *cgroup)
{
	for (size_t i = 0; i < cgroup->count; i++) {
		struct hierarchy *hierarchy = &cgroup->hierarchies[i];
		close_fd(&hierarchy->fd);
		unlinkat(hierarchy->parent_fd, cgroup->name, AT_REMOVEDIR);
		if (cgroup->moved_self)
			step_back(hierarchy->parent_fd);
		close_fd(&hierarchy->parent_fd);
	}
	cgroup->count = 0;
	cgroup->held = 0;
}

static bool sweep_folder(int parent_fd, const char *prefix)
{
	bool found = false;
	AUTO_DIR struct dir dir;
	dir_open(&dir, parent_fd, ".");
	for (const char *name; (name = dir_next(&dir));) {
		const char *owner = after_prefix(name, prefix);
		pid_t pid = owner ? (pid_t)strtol(owner, NULL, 10) : 0;
		if (pid > 0 && kill(pid, 0) < 0 && errno == ESRCH)
			found |= unlinkat(parent_fd, name, AT_REMOVEDIR) == 0;
	}
	return found;
}

void cgroup_sweep(const struct cgroup *cgroup)
{
	char prefix[CGROUP_NAME_MAX];
	name_prefix(prefix);
	bool found = false;
	for (size_t i = 0; i < cgroup->count; i++)
		found |= sweep_folder(cgroup->hierarchies[i].parent_fd, prefix);
	if (!found || cgroup->version == 2)
		return;

	/* That run may have used more hierarchies than this one does. */
	struct hierarchy all[CONTROLLER_COUNT];
	for (size_t i = 0, count = open_parents(1, ALL_CONTROLLERS, all); i < count; i++) {
		sweep_folder(all[i].parent_fd, prefix);
		close_fd(&all[i].parent_fd);
	}
}

int cgroup_folder(const struct cgroup *cgroup, enum controller controller)
{
	for (size_t i = 0; i < cgroup->count; i++)
		if (cgroup->hierarchies[i].controllers & controller)
			return cgroup->hierarchies[i].fd;
	return -1;
}
