#include "front/batch/tempfile.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Not O_TMPFILE, which NFS lacks. */
int tempfile_open(const char *folder, struct error *err)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/scratch.XXXXXX", folder);
	int fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0)
		return fail(err, -errno, "make a file in %s", folder);
	unlink(path);
	return fd;
}
