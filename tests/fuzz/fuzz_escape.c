#include <locale.h>
#include <wchar.h>

#include "fuzz.h"
#include "supervisor/terminal/escape.h"

static void run(struct cursor bytes, size_t step, bool allows_reports, struct text *out)
{
	struct escape_filter filter = { 0 };
	if (allows_reports)
		escape_resume_reports(&filter, out);
	while (bytes.left > 0)
		escape_filter(&filter, cursor_split(&bytes, step), out);
	REQUIRE(allows_reports || (!filter.has_asked && filter.statuses_owed == 0));
}

static bool are_equal(const struct text *a, const struct text *b)
{
	return a->size == b->size && memcmp(text_string(a), text_string(b), a->size) == 0;
}

static void check_characters(const struct text *shown)
{
	mbstate_t state = { 0 };
	for (size_t at = 0, size; at < shown->size; at += size) {
		wchar_t one;
		size = mbrtowc(&one, shown->data + at, shown->size - at, &state);
		REQUIRE(size >= 1 && size <= 4 && (one < 0x7f || one >= 0xa0));
		REQUIRE(one >= ' ' || (one >= '\a' && one <= '\017') || one == '\033');
	}
}

/* What must never pass, said in another way than the filter's lists say what may. */
static void check_sequences(const char *shown, bool allows_reports)
{
	for (const char *at = shown; (at = strchr(at, '\033'));) {
		REQUIRE(*++at && !strchr("PX^_kZ% \033", *at));
		long number = strtol(at + 1, NULL, 10);
		if (*at == ']') {
			const char *end = at + strcspn(at, "\a\033");
			REQUIRE(*end == '\a' || after_prefix(end, "\033\\"));
			REQUIRE(number < 20 || (number >= 104 && number < 120));
		} else if (*at == '[') {
			char final = at[1 + strspn(at + 1, "0123456789;:<=>? !$")];
			REQUIRE(final >= '@' && final != 'i' && final != 'y');
			REQUIRE(allows_reports || !strchr("cn", final));
			REQUIRE(final != 't' || (number != 20 && number != 21) ||
				at[1 + strspn(at + 1, "0123456789;:")] == '$');
		}
	}
}

/* The modes of any output fit their message, and bring another terminal to the same state. */
static void check_modes(struct cursor bytes)
{
	AUTO_TEXT struct text unseen = { 0 }, modes = { 0 }, again = { 0 };
	struct escape_filter first = { .allows_reports = true }, second = first;
	escape_filter(&first, bytes, &unseen);
	escape_put_modes(&first, &modes);
	escape_filter(&second, cursor_over(text_string(&modes), modes.size), &unseen);
	escape_put_modes(&second, &again);
	REQUIRE(modes.size < ESCAPE_MODES_BYTES_MAX && are_equal(&modes, &again));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_modes(cursor_over(data, size));
	REQUIRE(setlocale(LC_CTYPE, "C.UTF-8"));
	for (int allows_reports = 0; allows_reports <= 1; allows_reports++) {
		AUTO_TEXT struct text whole = { 0 }, pieces = { 0 }, again = { 0 };
		run(cursor_over(data, size), size, allows_reports, &whole);
		run(cursor_over(data, size), size % 7 + 1, allows_reports, &pieces);
		run(cursor_over(text_string(&whole), whole.size), SIZE_MAX, allows_reports, &again);
		REQUIRE(are_equal(&whole, &pieces) && are_equal(&whole, &again));
		check_characters(&whole);
		check_sequences(text_string(&whole), allows_reports);
	}
	return 0;
}
