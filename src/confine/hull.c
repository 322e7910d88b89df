#include "confine/hull.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/program.h"

int hull_run_engine(int channel_fd, struct error *err)
{
	char *const words[] = { "hutch-engine", NULL };
	if (dup2(channel_fd, PROGRAM_PASSED_FD) >= 0 && fcntl(PROGRAM_PASSED_FD, F_SETFD, 0) == 0)
		execve(HULL_ENGINE, words, &words[1]);
	return fail(err, -errno, "run %s", words[0]);
}
