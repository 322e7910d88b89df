/* Which hosts a person has been asked about, and what they said. The supervisor does the asking. */
#pragma once

#include "base/pool.h"
#include "net/rules/host.h"
#include "store/answer.h"

struct asks {
	struct asked {
		const char *host;
		enum answer answer;
	} * hosts;
	size_t count, open_count;
	struct pool pool;
};

/*
 * Asks, unless there is an answer that still holds, or a question that is open. Returns the
 * question's number, or -1 if too many have been asked.
 */
int asks_put(struct asks *asks, const struct target *target, int channel_fd);

/* Records an answer, if that question is open. */
void asks_settle(struct asks *asks, size_t number, enum answer answer);
