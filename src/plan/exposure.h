/* What --socket, --nested and --gpu give away, in sentences for `hutch explain`. */
#pragma once

#include "plan/core/plan.h"

void plan_list_exposure(struct pool *pool, const struct plan *plan, struct strings *gaps);
