#include "base/nss.h"

#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/program.h"

#define BYTES_MAX (64 * KIB)

bool nss_has_service(const char *database)
{
	AUTO_TEXT struct text text = { 0 };
	read_trusted("/etc/nsswitch.conf", BYTES_MAX, &text);
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
		char *place;
		const char *word = strtok_r(strsep(&line, "#"), ": \t\r", &place);
		if (!word || !same(word, database))
			continue;
		while ((word = strtok_r(NULL, " \t\r", &place)))
			if (!same(word, "files"))
				return true;
	}
	return false;
}

bool nss_ask(const char *const *argv, struct text *answer)
{
	AUTO_CLOSE int fd = memfd_create("answer", MFD_CLOEXEC);
	int pidfd = fd < 0 ? -1 : program_start_into(argv, fd);
	if (pidfd < 0)
		return false;
	int ready;
	do
		ready = poll(&(struct pollfd){ pidfd, POLLIN }, 1, NSS_TIMEOUT_MS);
	while (ready < 0 && errno == EINTR);
	if (ready <= 0) {
		program_end(&pidfd);
		return false;
	}
	return program_wait(&pidfd) && lseek(fd, 0, SEEK_SET) == 0 &&
	       read_all(fd, BYTES_MAX, answer) == 0;
}
