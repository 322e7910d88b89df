/*
 * After a command has failed, names the files that it was kept from. The kernel tells hutch of no
 * refused open(), so the evidence is an error that the command printed, or a path that it was
 * given. Either counts only if the layout bears it out.
 */
#pragma once

#include "supervisor/supervisor.h"

void blame_files(const struct supervisor *supervisor, struct result *result);
