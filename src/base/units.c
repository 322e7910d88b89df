#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "base/cursor.h"

struct suffix {
	const char *name;
	uint64_t factor;
};

#define SIZE_SUFFIXES(letter, shift)                                                               \
	{ letter, UINT64_C(1) << (shift) }, { letter "B", UINT64_C(1) << (shift) },                \
		{ letter "i", UINT64_C(1) << (shift) },                                            \
	{                                                                                          \
		letter "iB", UINT64_C(1) << (shift)                                                \
	}

/* Largest first, and the spelling to print before its other spellings. */
static const struct suffix SIZES[] = {
	SIZE_SUFFIXES("T", 40),
	SIZE_SUFFIXES("G", 30),
	SIZE_SUFFIXES("M", 20),
	SIZE_SUFFIXES("K", 10),
	{ "B", 1 },
	{ "", 1 },
	{ 0 },
};
static const struct suffix DURATIONS[] = {
	{ "d", 86400000 }, { "day", 86400000 }, { "days", 86400000 }, { "w", 604800000 },
	{ "h", 3600000 },  { "m", 60000 },      { "min", 60000 },     { "s", 1000 },
	{ "sec", 1000 },   { "", 1000 },        { "ms", 1 },          { 0 },
};
static const struct suffix WHOLE[] = { { "", 1 }, { 0 } };
static const struct suffix THOUSANDTHS[] = { { "", 1000 }, { 0 } };

static const struct {
	const struct suffix *suffixes;
	const char *expected;
} UNITS[] = {
	[UNIT_BYTES] = { SIZES, "a size, such as 512M or 1.5G" },
	[UNIT_RATE] = { SIZES, "a size for each second, such as 50M" },
	[UNIT_MILLISECONDS] = { DURATIONS, "a duration, such as 500ms, 60s or 1h30m" },
	[UNIT_COUNT] = { WHOLE, "a whole number" },
	[UNIT_THOUSANDTHS] = { THOUSANDTHS, "a number, such as 2 or 0.5" },
};

/* Reads digits with an optional point, as `digits` / `scale`. UNITS_TEXT_MAX digits fit. */
static bool read_number(struct cursor *in, unsigned __int128 *digits, uint64_t *scale)
{
	int count = 0, decimals = -1;
	*digits = 0;
	*scale = 1;
	for (int byte; isdigit(byte = cursor_peek(in)) || (byte == '.' && decimals < 0);) {
		cursor_next(in);
		if (byte == '.') {
			decimals = 0;
			continue;
		}
		if (decimals >= 0 && ++decimals > UNITS_DECIMALS_MAX)
			return false;
		*digits = *digits * 10 + (unsigned)(byte - '0');
		*scale *= decimals > 0 ? 10 : 1;
		count++;
	}
	return count > 0 && decimals != 0;
}

static const struct suffix *read_suffix(struct cursor *in, const struct suffix *suffixes)
{
	cursor_skip_blanks(in);
	const char *start = (const char *)in->at;
	size_t size = 0;
	for (; isalpha(cursor_peek(in)); size++)
		cursor_next(in);

	for (; suffixes->name; suffixes++)
		if (strlen(suffixes->name) == size && strncasecmp(suffixes->name, start, size) == 0)
			return suffixes;
	return NULL;
}

/* Sums the terms of the input. Only a duration may have several, and then each names its unit. */
static bool read_terms(enum unit unit, struct cursor *in, unsigned __int128 *total)
{
	for (int term = 0; term == 0 || (unit == UNIT_MILLISECONDS && in->left > 0); term++) {
		unsigned __int128 digits;
		uint64_t scale;
		if (!read_number(in, &digits, &scale) || (unit == UNIT_COUNT && scale > 1))
			return false;
		const struct suffix *suffix = read_suffix(in, UNITS[unit].suffixes);
		if (!suffix ||
		    (unit == UNIT_MILLISECONDS && !suffix->name[0] && (term || in->left)))
			return false;
		*total +=
			digits / scale > UNITS_VALUE_MAX ? digits : digits * suffix->factor / scale;
	}
	if (unit == UNIT_RATE)
		cursor_skip(in, "/s");
	return in->left == 0;
}

int units_parse(enum unit unit, const char *text, uint64_t *value, struct error *err)
{
	struct cursor in = cursor_over(text, strlen(text));
	unsigned __int128 total = 0;
	if (in.left > UNITS_TEXT_MAX || !read_terms(unit, &in, &total))
		return refuse(err, "'%.64s' is not %s", text, UNITS[unit].expected);
	if (total > UNITS_VALUE_MAX)
		return refuse(err, "'%s' is too large", text);
	if (total == 0)
		return refuse(err, "'%s' leaves nothing to run with; 'none' lifts the limit", text);
	*value = (uint64_t)total;
	return 0;
}

struct units_text units_format(enum unit unit, uint64_t value)
{
	const struct suffix *suffix = UNITS[unit].suffixes;
	while (suffix[1].name && (value < suffix->factor ||
				  (unit == UNIT_MILLISECONDS && value % suffix->factor != 0)))
		suffix++;

	char decimals[8] = "";
	if (value % suffix->factor != 0) {
		uint64_t thousandths = (uint64_t)((unsigned __int128)(value % suffix->factor) *
						  1000 / suffix->factor);
		size_t size =
			(size_t)snprintf(decimals, sizeof(decimals), ".%03" PRIu64, thousandths);
		while (size > 0 && strchr(".0", decimals[size - 1]))
			decimals[--size] = '\0';
	}

	struct units_text out;
	snprintf(out.text, sizeof(out.text), "%" PRIu64 "%s%s%s", value / suffix->factor, decimals,
		 suffix->name, unit == UNIT_RATE ? "/s" : "");
	return out;
}
