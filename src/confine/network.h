#pragma once

#include "base/error.h"

/*
 * Returns a new network namespace, with its loopback up, that belongs to the user namespace of the
 * process `pidfd`. This is the kernel's slowest step, so it is taken here while init builds the
 * root.
 */
int network_create(int pidfd, struct error *err);
