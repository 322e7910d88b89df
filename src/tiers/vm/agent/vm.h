/* What the agent does only as a VM's init. */
#pragma once

#include "tiers/guest/agent/agent.h"

#define GUEST_OWN_FOLDER "/dev/.hutch" /* for copies of programs, where setuid works */

/* boot.c. The first two are the time before and after a boot is saved. */
int boot_begin(struct guest *guest, struct error *err);
int boot_resume(const struct frame *seed, struct error *err);
void boot_set_clock(const struct frame *ping);

/* root.c */
int root_assemble(struct guest *guest, struct error *err);

/* Has the kernel forget files before the file servers run out of descriptors. */
void root_trim(const struct guest *guest);

/* network.c */
int network_configure(bool has_card, struct error *err);

/* modprobe.c. The kernel runs this when it lacks a module. */
int modprobe_main(const char *name);
int modprobe_load(const char *path);

/* docker.c */
int docker_listen(struct guest *guest, struct error *err);
bool docker_has_containers(void);
void docker_start(struct guest *guest);
void docker_note_end(struct guest *guest);
