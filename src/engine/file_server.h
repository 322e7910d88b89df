/* Runs virtiofsd on the view. */
#pragma once

#include "engine/engine.h"

/* Returns the socket for QEMU. */
int file_server_start(struct engine *engine, enum graft kind, struct error *err);
