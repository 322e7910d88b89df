/* What a --secret for an AWS key brings along. */
#pragma once

#include "policy/options.h"

/* Adds the key's id and session token as secrets for the same hosts, and passes the region. */
void aws_add_settings(struct pool *pool, const struct policy *flags, struct setting_list *all);
