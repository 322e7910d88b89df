#include "init/spare.h"

#include <unistd.h>

#include "init/messages.h"

int spare_await_command(int channel_fd, struct error *err)
{
	struct init_message message;
	int status = init_receive(channel_fd, INIT_AWAITS_COMMAND, &message);
	if (status < 0)
		return fail(err, status, "hear from the supervisor");
	for (int fd = 0; status == 0 && fd <= STDERR_FILENO; fd++)
		if (dup2(message.command.streams[fd], fd) < 0)
			status = fail(err, -errno, "attach the command's streams");
	init_close_fds(&message);
	return status;
}
