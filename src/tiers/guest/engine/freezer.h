/* Holds all of the engine's processes still, and lets them go on. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define FREEZER_HELD_MAX 4096

struct freezer {
	bool spares_tracees; /* gVisor crashes if a process that it has stopped is woken for it */
	bool is_holding;
	pid_t held[FREEZER_HELD_MAX];
	size_t count;
};

/* A stopped process can have a timer wake it, so call this again and again. */
void freezer_hold(struct freezer *freezer);
void freezer_release(struct freezer *freezer);
