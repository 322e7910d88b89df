/*
 * Lets a command save a file that is shared by itself as editors do, by renaming a new file over
 * it. The kernel refuses that for a mount, so we write the new content in place, with the command's
 * own rights. The call's arguments are hostile.
 */
#pragma once

#include "init/notify.h"
#include "plan/core/plan.h"
#include "result/result.h"

/* Answers a rename, if it is such a save. Returns false if it has yet to be answered. */
bool saves_answer(const struct seccomp_notif *call, const struct handles *handles,
		  const struct identity *identity);

/* Names what the command has left beside those files, in folders that are not the host's. */
void saves_report(const struct layout *layout, const struct handles *handles,
		  struct result *result);
