/* What a VM needs from the state folder: a saved boot, and with --sudo a disk. */
#pragma once

#include "plan/core/plan.h"

/* Returns the saved boot for the plan's config, which it makes if there is none. */
int machine_open_boot(struct plan *plan, void (*notice)(const char *text), struct error *err);

/* Returns the disk, which lies in the root's layer. */
int machine_open_disk(struct plan *plan, struct error *err);

int machine_make_kvm_node(const struct plan *plan, struct error *err);

/* Sends MESSAGE_GUEST_CONFIG. The descriptors stay ours, and may be -1. */
int machine_send_config(int channel_fd, const struct guest_config *config, int saved_fd,
			int disk_fd, struct error *err);
