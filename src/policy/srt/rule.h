/* srt's names for hosts, as rules of ours. No I/O. */
#pragma once

#include "base/pool.h"

struct srt_rule {
	const char *text; /* for every host, only the ":PORT" if there is one */
	bool is_every_host, is_localhost;
};

int srt_rule_read_domain(struct pool *pool, const char *typed, bool allows, struct srt_rule *rule,
			 struct error *err);

/* Whether it is ADDRESS[/BITS], and so a rule as it stands. */
bool srt_rule_is_range(struct pool *pool, const char *typed);
