/* Names the likely cause, and its fix, when the kernel won't let a sandbox start. */
#pragma once

#include <limits.h>

#include "base/error.h"

struct host_facts {
	bool is_root;
	bool kernel_too_old;
	bool is_wsl1;
	bool apparmor_restricts; /* Ubuntu 23.10 and later */
	bool clone_switched_off; /* Debian's kernel.unprivileged_userns_clone */
	bool no_namespaces_allowed;
	bool in_container;
	bool in_hutch;
	bool has_weaker_tier; /* --isolation landlock can run */
	char program[PATH_MAX];
};

void host_facts_gather(struct host_facts *facts);

/* Adds advice to `err` if its code and the facts suggest any. */
void diagnose(const struct host_facts *facts, struct error *err);

/* Both of the above. */
void diagnose_here(struct error *err);
