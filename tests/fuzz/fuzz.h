/* Each fuzzer feeds one parser, and checks what must hold for any input. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "base/pool.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* In `make test`. A slow fuzzer defines its own. */
extern int fuzz_rounds_per_seed;

#define REQUIRE(condition)                                                                         \
	do {                                                                                       \
		if (!(condition)) {                                                                \
			fprintf(stderr, "%s:%d: %s does not hold\n", __FILE__, __LINE__,           \
				#condition);                                                       \
			abort();                                                                   \
		}                                                                                  \
	} while (0)
