/* What a tier that has a guest needs of this host. */
#pragma once

#include "policy/policy.h"
#include "tiers/guest/config.h"

#define ENGINE_KVM_FAILED "kvm-failed" /* beside the saved boots, until one works under KVM */
#define KVM_PATH "/dev/kvm"
#define ENGINE_EMULATION_ADVICE                                                                    \
	"To emulate a machine, which is slow and no hardware boundary: --vm-accel tcg"

/* Fills in the programs and the kernel, from the system's folders alone. An error names the
 * package. */
int engine_find(struct pool *pool, enum tier tier, struct guest_config *config, struct error *err);

int engine_find_disk_maker(const char **path, struct error *err);

/* Whether this user may ask KVM for a machine. Only a boot shows whether that works. */
int engine_check_kvm(struct error *err);
