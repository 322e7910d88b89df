#include "init/engine.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/program.h"

int engine_exec(int channel_fd, struct error *err)
{
	char *const words[] = { "hutch-engine", NULL };
	if (dup2(channel_fd, PROGRAM_PASSED_FD) >= 0 && fcntl(PROGRAM_PASSED_FD, F_SETFD, 0) == 0)
		execve(ENGINE_PATH, words, &words[1]);
	return fail(err, -errno, "run %s", words[0]);
}
