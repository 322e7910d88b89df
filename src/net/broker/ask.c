#include "net/broker/ask.h"

#include <stdio.h>

#include "net/broker_messages.h"

int asks_put(struct asks *asks, const struct target *target, int channel_fd)
{
	for (size_t i = 0; i < asks->count; i++)
		if (same(asks->hosts[i].host, target->host.name) &&
		    asks->hosts[i].answer != ANSWER_ONCE &&
		    asks->hosts[i].answer != ANSWER_WITHDRAWN)
			return (int)i;
	if (asks->count == QUESTIONS_MAX || asks->open_count == QUESTIONS_OPEN_MAX)
		return -1;

	struct asked *hosts = pool_grow(&asks->pool, asks->hosts, asks->count, sizeof(*hosts));
	struct broker_question_message question = { (int)asks->count };
	snprintf(question.target, sizeof(question.target), "%s", target_format(target).text);
	if (!hosts || broker_send(channel_fd, (struct broker_message){ FROM_BROKER_QUESTION,
								       .question = question }) < 0)
		return -1;
	hosts[asks->count] = (struct asked){ pool_string(&asks->pool, target->host.name) };
	asks->hosts = hosts;
	asks->open_count++;
	return (int)asks->count++;
}

void asks_settle(struct asks *asks, size_t number, enum answer answer)
{
	if (number >= asks->count || asks->hosts[number].answer != ANSWER_AWAITED ||
	    answer == ANSWER_AWAITED)
		return;
	asks->hosts[number].answer = answer;
	asks->open_count--;
}
