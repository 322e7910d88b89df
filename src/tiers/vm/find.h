/* What a VM needs of this host. */
#pragma once

#include "tiers/guest/host.h"

#define KVM_PATH "/dev/kvm"
#define VM_EMULATION_ADVICE                                                                        \
	"To emulate a machine, which is slow and no hardware boundary: --vm-accel tcg"

/* Fills in the programs and the kernel, from the system's folders alone. An error names the
 * package. */
int vm_find(struct pool *pool, struct guest_config *config, struct error *err);
int vm_find_disk_maker(const char **path, struct error *err);

/* Whether this user may ask KVM for a machine. Only a boot shows whether that works. */
int vm_check_kvm(struct error *err);
