/* Makes a file harmless to the host's git without losing it: it is renamed, and that is reported.
 */
#pragma once

#include "git/config.h"
#include "sandbox/result.h"

#define DISARMED_SUFFIX ".hutch-disarmed"

/* `what` says why it matters, as in "a git hook". Returns whether the file is out of the way. */
bool disarm_path(const char *path, const char *what, struct result *result);

/* Disarms a config file, and leaves one with just the `safe` entries in its place. */
void disarm_config(const char *path, const char *what, const struct gitconfig *safe,
		   struct result *result);

/* Gives ourselves back the use of a folder of ours, if the command took that away. */
void disarm_open_up(const char *folder);
