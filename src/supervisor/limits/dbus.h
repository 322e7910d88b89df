/* As much of D-Bus as it takes to ask systemd for a scope. Nothing here does I/O. */
#pragma once

#include <sys/types.h>

#include "base/cursor.h"
#include "base/text.h"

struct dbus_scope {
	const char *unit;
	const pid_t *pids;              /* they end with 0 */
	const char *const *controllers; /* to delegate; they end with NULL */
};

/* Writes all that we say on a connection: the greeting, and a call of StartTransientUnit. */
void dbus_write_request(const struct dbus_scope *scope, struct text *out);

enum dbus_event {
	DBUS_INCOMPLETE, /* nothing was taken */
	DBUS_OTHER,
	DBUS_REFUSED, /* or the bytes are no D-Bus */
	DBUS_JOB_ENDED,
};

/* Takes one line of the greeting, or one message, and says what it means for `unit`. */
enum dbus_event dbus_take(struct cursor *received, const char *unit);
