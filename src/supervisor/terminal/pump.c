#include "supervisor/terminal/pump.h"

#include <errno.h>
#include <unistd.h>

struct pollfd pump_wait(const struct pump *pump)
{
	return pump_is_empty(pump) ? (struct pollfd){ .fd = pump->from, .events = POLLIN }
				   : (struct pollfd){ .fd = pump->to, .events = POLLOUT };
}

ssize_t pump_fill(struct pump *pump)
{
	ssize_t size = read(pump->from, pump->bytes, PUMP_BYTES);
	pump->at = 0;
	pump->size = size > 0 ? (size_t)size : 0;
	if (size >= 0)
		return size;
	return errno == EINTR ? -EAGAIN : -errno;
}

bool pump_flush(struct pump *pump)
{
	if (pump_is_empty(pump))
		return true;
	ssize_t size = write(pump->to, pump->bytes + pump->at, pump->size - pump->at);
	bool failed = size < 0 && errno != EAGAIN && errno != EINTR;
	pump->at = failed ? pump->size : pump->at + (size > 0 ? (size_t)size : 0);
	return !failed;
}
