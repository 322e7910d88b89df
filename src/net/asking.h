/* Puts the broker's questions to a person, and brings the answers back. */
#pragma once

#include "net/broker_messages.h"
#include "plan/core/plan.h"
#include "store/questions.h"

struct asking {
	struct pending {
		struct question question;
		int number;
		struct target target;
		const char *text; /* for the user */
		uint64_t deadline_ms;
		int notifier_fd; /* the pidfd of what shows its desktop notice, or negative */
	} open[QUESTIONS_OPEN_MAX];
	size_t open_count, asked_count;
};

/* Returns what the user should be told, or NULL. */
const char *asking_post(struct asking *asking, struct pool *pool, const struct plan *plan,
			const char *store, const struct run_label *run,
			const struct broker_question_message *message, int channel_fd);

/* The text of a question that is open: just after asking_post(), of that one. NULL if none is. */
const char *asking_open_text(const struct asking *asking);

/* Passes on the answers that have come, or are overdue, and withdraws the questions that a rule has
 * come to settle. Returns whether any is still awaited. */
bool asking_collect(struct asking *asking, const struct network_policy *network, int channel_fd);

/* Withdraws every question. */
void asking_close(struct asking *asking);
