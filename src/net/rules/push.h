/* The rules of --push: which refs of which repositories a push may change. */
#pragma once

#include "net/rules/host.h"
#include "net/rules/urlpath.h"

struct push_rule {
	const char *text;          /* in its plainest spelling */
	struct target target;      /* a port of 0 stands for each */
	struct urlpath repository; /* with no ".git" */
	const char *refs;          /* a pattern that begins with "refs/" */
	bool may_delete;
};

struct push_rules {
	struct push_rule *items;
	size_t count;
};

/* Reads HOST/REPOSITORY[:BRANCHES[:delete]]. */
int push_rules_add(struct pool *pool, struct push_rules *rules, const char *typed,
		   struct error *err);

/* Whether a rule names this host, or the forge that has its API or its ssh server there. */
bool push_rules_hold(const struct push_rules *rules, const char *host);

/* Those that name the repository at this path, in any letter case and with or without ".git". */
struct push_rules push_rules_for(struct pool *pool, const struct push_rules *rules,
				 const struct target *target, const char *repository);

bool push_rules_allow(const struct push_rules *rules, const char *ref, bool deletes);

/* As a rule would have it. */
const char *push_ref_as_typed(const char *ref);
