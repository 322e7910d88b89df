/* Runs virtiofsd on the view. */
#pragma once

#include "tiers/guest/engine/engine.h"

/* Returns the socket for QEMU. */
int file_server_start(struct engine *engine, enum guest_mount kind, struct error *err);
