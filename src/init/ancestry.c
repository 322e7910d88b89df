#include "init/ancestry.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"

/* A lowered mark is a later command's, so it can't be that of a service that runs already. */
#define FIRST_MARK (UINT64_C(1) << 62)

/* A daemon that forks and exits while we look could be missed once. */
#define LOOKS 2

bool ancestry_is_needed(void)
{
	return prctl(PR_GET_CHILD_SUBREAPER, &(int){ 0 }, 0, 0, 0) < 0 && errno == EINVAL;
}

int ancestry_begin(int number)
{
	rlim_t mark = FIRST_MARK - (rlim_t)number;
	return setrlimit(RLIMIT_RSS, &(struct rlimit){ mark, mark }) < 0 ? -errno : 0;
}

int ancestry_of(pid_t pid)
{
	struct rlimit mark;
	return prlimit(pid, RLIMIT_RSS, NULL, &mark) < 0
		       ? -1
		       : (int)min_u64(excess(FIRST_MARK, mark.rlim_max), INT32_MAX);
}

static bool finds_another(int number)
{
	AUTO_DIR struct dir dir = { open_trusted(AT_FDCWD, "/proc", O_RDONLY | O_DIRECTORY) };
	for (const char *name; (name = dir_next(&dir));) {
		pid_t pid = (pid_t)strtol(name, NULL, 10);
		int mark = pid > 1 && pid != getpid() ? ancestry_of(pid) : -1;

		/* After `ulimit -m`, a process is taken for that of each command older than it. */
		if (mark == number || (mark == INT32_MAX && pid > getpid()))
			return true;
	}
	return false;
}

bool ancestry_has_others(void)
{
	int number = ancestry_of(0);
	bool has_found = false;
	for (int i = 0; i < LOOKS && !has_found; i++)
		has_found = finds_another(number);
	return has_found;
}
