#pragma once

#include "base/pool.h"

/* Writes a commented definition for the project in `folder`, and lists the kinds that it found. */
void definition_template(struct pool *pool, const char *folder, struct text *out,
			 struct strings *kinds);
