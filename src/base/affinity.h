/*
 * For a parent that sleeps while its child starts. The kernel doesn't know that the parent's core
 * is about to be free, and would queue the child on a busy one, or wait for an idle one to wake.
 */
#pragma once

#include <sched.h>
#include <stdbool.h>

struct affinity {
	cpu_set_t allowed;
	bool is_held;
};

/* Keeps this process, and the children that it makes, on its present core. */
static inline void affinity_pin(struct affinity *affinity)
{
	cpu_set_t own = { 0 };
	int core = sched_getcpu();
	CPU_SET(core, &own);
	affinity->is_held =
		core >= 0 &&
		sched_getaffinity(0, sizeof(affinity->allowed), &affinity->allowed) == 0 &&
		sched_setaffinity(0, sizeof(own), &own) == 0;
}

/* A child that lives on calls this too. Returns false, with errno set, if it stays where it is. */
static inline bool affinity_restore(const struct affinity *affinity)
{
	return !affinity->is_held ||
	       sched_setaffinity(0, sizeof(affinity->allowed), &affinity->allowed) == 0;
}
