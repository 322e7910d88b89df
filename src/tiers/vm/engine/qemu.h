/* The machine that a boot is saved from and restored into, and QEMU's monitor. */
#pragma once

#include "tiers/guest/engine/engine.h"

struct qemu {
	struct engine *engine;
	struct child child;
	int memory_fd, monitor_fd;
	int far_fds[2];
	struct text heard;
};

#define AUTO_QEMU __attribute__((cleanup(qemu_close)))

/* Describes the machine in `child`, for the caller to add to. */
int qemu_open(struct qemu *qemu, struct engine *engine, struct error *err);
int qemu_start(struct qemu *qemu, struct error *err);
void qemu_close(struct qemu *qemu);

/* `arguments` is the inside of a JSON object. */
int qemu_execute(struct qemu *qemu, const char *command, const char *arguments, struct error *err);

/* In a saved boot, the state of the machine's devices follows its memory. */
int qemu_save(struct qemu *qemu, int saved_fd, struct error *err);
int qemu_load(struct qemu *qemu, int saved_fd, struct error *err);
