/* The network's part of `hutch explain`. */
#pragma once

#include "base/json.h"
#include "plan/core/plan.h"

/* Adds "network", "network_policy" and "trifecta". */
void explain_network_add(json_t *document, struct plan *plan);

void explain_network_print(const json_t *document);
