/* Finds the user's login for a registry, where Docker keeps it. */
#pragma once

#include "rootfs/image/login.h"

#define KEYRING_TIMEOUT_MS 120000 /* a helper may ask for a passphrase */

/*
 * No helper is looked for in `suspects`, or through them. One that is missing or fails is reported
 * and passed over, since the image may be public.
 */
int keyring_find(struct pool *pool, const char *registry, const struct strings *suspects,
		 struct login *login, struct error *err);
