/* `hutch explain --path` and `--host`: why one thing is or isn't in reach. */
#pragma once

#include "base/json.h"
#include "plan/core/plan.h"

struct questions {
	struct strings paths; /* absolute */
	struct target *hosts;
	size_t host_count;
	bool as_json;
};

static inline bool questions_are_asked(const struct questions *questions)
{
	return questions->paths.count > 0 || questions->host_count > 0;
}

/* Takes the questions out of `words`, and leaves the others in `rest`. */
int questions_take(struct pool *pool, const char *const *words, struct questions *questions,
		   struct strings *rest, struct error *err);

/* The document of answers. No name is looked up, and no connection is made. */
json_t *questions_answer(const struct questions *questions, struct plan *plan);

void questions_print(const json_t *document);
