/* All that the sandbox's init needs. It starts on the spec; the base and the config follow. */
#pragma once

#include "base/debug.h"
#include "init/identity.h"
#include "init/layout.h"
#include "init/session.h"
#include "init/template.h"

#define SPEC_HOSTNAME "hutch"

struct spec {
	const struct identity *identity;
	struct session session;
	int landlock_abi;
	const char *apparmor_label; /* or NULL */
	uint64_t tasks_max;         /* processes and threads, init included; 0 for no bound */
	unsigned disk_filter;       /* the FILTER_FOR_ bits that the disk's bound needs */
	bool counts_memory;
	bool lends_agent; /* for --ssh */
	bool has_guest;
	bool is_spare; /* the config is written again, with the command, once init is ready */
	struct template_use template;
	struct debug_log debug;
};

struct init_config {
	struct layout layout;
	struct layout engine_root; /* empty without a guest */
	const char *const *argv;
	const char *const *envp;
	const char *directory;
	bool asks_about_renames;
	int (*shield_init)(void); /* run in the command's process, if init is no pid 1; or NULL */
	uint64_t deadline_ms;     /* when init ends the run, should the supervisor fail to; or 0 */
};

/*
 * Memory that init inherits at the same address. The supervisor writes each part once, says so on
 * the channel, and never reads it.
 */
struct shared {
	struct layout base;
	struct init_config config;
};

/* The supervisor's own record of it. */
struct shared_writer {
	struct shared *shared;
	size_t used;
	bool is_full;
};

int shared_map(struct shared_writer *writer, struct error *err);
void shared_unmap(struct shared_writer *writer);

/* Keeps it from this process's children. */
int shared_withhold(const struct shared_writer *writer);

/* These copy all that their argument points to. */
int shared_put_base(struct shared_writer *writer, const struct layout *base, struct error *err);
int shared_put_config(struct shared_writer *writer, const struct init_config *config,
		      struct error *err);
