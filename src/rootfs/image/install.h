/* Brings an image into the store: all of it, or nothing. */
#pragma once

#include "rootfs/image/installation.h"

/* A signal that asks us to end does so, once the draft is gone. */
int install(struct installation *installation, struct image_record *record, struct error *err);
