/* The trials behind `hutch doctor`. */
#pragma once

#include "base/pool.h"

#define CHECKS_MAX 32

enum check_status {
	CHECK_OK,
	CHECK_GAP, /* sandboxes run, with less than they could have */
	CHECK_FAILED,
};

struct check {
	const char *name;
	enum check_status status;
	const char *detail;
	const char *fix; /* or NULL */
};

struct checks {
	struct pool pool;
	struct check items[CHECKS_MAX];
	size_t count;
	bool can_run;
};

void checks_run(struct checks *checks);
