/* Runs virtiofsd on the view. */
#pragma once

#include "tiers/guest/engine/engine.h"

/* Two programs have the name, and they take different options. */
enum file_server {
	FILE_SERVER_C, /* a part of QEMU until version 8 */
	FILE_SERVER_RUST,
};

/* Asks the one that is installed. No other child may be running. */
int file_server_identify(struct engine *engine, enum file_server *which, struct error *err);

/* Returns the socket for QEMU. */
int file_server_start(struct engine *engine, enum file_server which, enum guest_mount kind,
		      struct error *err);
