/* Boots the host's kernel up to the guest's agent, and saves that. Under KVM it is the probe too.
 */
#pragma once

#include "tiers/guest/engine/engine.h"

/* Runs outside any sandbox, on nothing that one has written. */
engine_start_fn vm_prepare;
