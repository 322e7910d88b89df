/* The part of `hutch explain` that says which file or profile each grant came from. */
#pragma once

#include "base/json.h"
#include "plan/core/plan.h"

/* Adds "definition", and marks the paths, rules and limits that the document has already. */
void explain_definition_add(json_t *document, struct plan *plan);

void explain_definition_print(const json_t *document);

/* ", FILE:LINE" for an entry that is so marked, or "". */
const char *explain_definition_suffix(struct pool *pool, const json_t *entry);
