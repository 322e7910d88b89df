/* Sizes, durations and counts as people type them. */
#pragma once

#include "base/error.h"

#define UNITS_TEXT_MAX 32 /* the longest input */
#define UNITS_DECIMALS_MAX 6
#define UNITS_VALUE_MAX (UINT64_C(1) << 60)

enum unit {
	UNIT_BYTES,        /* 512M, 1.5GiB, 4096; multiples of 1024 */
	UNIT_RATE,         /* the same, with an optional "/s" */
	UNIT_MILLISECONDS, /* 250ms, 60s, 1h30m; a bare number is seconds */
	UNIT_COUNT,        /* a whole number */
	UNIT_THOUSANDTHS,  /* 1.5 gives 1500 */
};

struct units_text {
	char text[UNITS_TEXT_MAX];
};

/* Reads a value above zero. */
int units_parse(enum unit unit, const char *text, uint64_t *value, struct error *err);

/* For people: with at most three decimals. */
struct units_text units_format(enum unit unit, uint64_t value);
