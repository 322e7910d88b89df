#include "scratch.h"

#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/ids.h"
#include "base/tree.h"
#include "fuzz.h"

int fuzz_rounds_per_seed = 1000;

static int root_fd, current_fd;

/* Before libFuzzer has started a thread. */
__attribute__((constructor)) static void prepare(void)
{
	if (ids_enter(&(struct ids){ 0 }, &(struct error){ 0 }) < 0 || unshare(CLONE_NEWNS) < 0) {
		fputs("This fuzzer needs a user namespace.\n", stderr);
		_exit(SCRATCH_SKIPPED);
	}
	REQUIRE(mount("scratch", SCRATCH, "tmpfs", MS_NODEV | MS_NOEXEC,
		      "size=64m,nr_inodes=16k") == 0);
	root_fd = open_trusted(AT_FDCWD, "/", O_PATH);
	current_fd = open_trusted(AT_FDCWD, ".", O_PATH);
}

void scratch_enter(void)
{
	REQUIRE(chroot(SCRATCH) == 0);
}

void scratch_leave(void)
{
	REQUIRE(fchdir(root_fd) == 0 && chroot(".") == 0 && fchdir(current_fd) == 0);
}

void scratch_empty(void)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_CLOSE int fd = open_trusted(AT_FDCWD, SCRATCH, O_RDONLY | O_DIRECTORY);
	struct strings names = { 0 };
	scratch_enter();
	REQUIRE(tree_list(&pool, fd, &names) == 0);
	for (size_t i = 0; i < names.count; i++)
		REQUIRE(tree_remove(fd, names.items[i]) == 0);
	scratch_leave();
}
