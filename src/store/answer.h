/* What a person can say to a question about a host. */
#pragma once

#define QUESTIONS_MAX 100    /* in one run */
#define QUESTIONS_OPEN_MAX 8 /* at one time */

enum answer {
	ANSWER_AWAITED,
	ANSWER_ONCE,
	ANSWER_RUN,
	ANSWER_ALWAYS,
	ANSWER_NO,
	ANSWER_NONE,      /* the time ran out */
	ANSWER_WITHDRAWN, /* a new rule settles it */
};
