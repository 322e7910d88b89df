/* What a VM needs from the state folder: a saved boot, and with --sudo a disk. */
#pragma once

#include "tiers/guest/host.h"

#define VM_KVM_FAILED "kvm-failed" /* beside the saved boots, until one works under KVM */

/* Returns the saved boot for this config, which it makes if there is none. */
int vm_open_boot(struct pool *pool, const struct plan *plan, const struct guest_config *config,
		 void (*notice)(const char *text), struct error *err);

/* Returns the disk, which lies in the root's layer. */
int vm_open_disk(struct pool *pool, const struct plan *plan, struct error *err);
