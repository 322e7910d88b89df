#include "supervisor/terminal/escape.h"

#include <ctype.h>
#include <stdlib.h>

#define BEL 0x07
#define CAN 0x18
#define SUB 0x1a
#define ESC 0x1b
#define DEL 0x7f
#define CSI "\033["
#define REPLACEMENT "\xef\xbf\xbd"
#define STATUS_QUERY CSI "5n"
#define STATUS_ANSWER CSI "0n"

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define CSI_BYTES_MAX 128
#define KEYBOARD_FLAGS 0x1f

/* Not ENQ, which has the terminal type its answerback, nor CAN, which starts ZMODEM. */
static const char CONTROLS[] = "\a\b\t\n\v\f\r\016\017";

/* What may follow ESC. Not "%@", after which the terminal would find C1 controls inside UTF-8. */
static const char *const ESCAPES[] = { "7",  "8",  "=",  ">",  "D",  "E",  "H",  "M",
				       "c",  "g",  "(0", "(A", "(B", ")0", ")A", ")B",
				       "#3", "#4", "#5", "#6", "#8", NULL };

enum csi_kind {
	CSI_DROPPED,
	CSI_DRAWS,
	CSI_ASKS,
	CSI_SETS_MODES,
	CSI_SETS_KEYBOARD,
};

static const struct csi_rule {
	enum csi_kind kind;
	const char *marker, *intermediates, *finals;
	const char *parameters[6]; /* the only ones, if there are any */
} CSI_RULES[] = {
	{ CSI_DRAWS, "", "", "@ABCDEFGHIJKLMPSTXZ`abdefgmrsu" },
	{ CSI_DRAWS, "", "", "hl", { "4", "34" } }, /* insertion; screen's cursor */
	{ CSI_DRAWS, "", "", "t", { "22", "22;0", "22;1", "22;2", "22;0;0" } }, /* save the title */
	{ CSI_DRAWS, "", "", "t", { "23", "23;0", "23;1", "23;2", "23;0;0" } },
	{ CSI_DRAWS, "", " ", "@Aq" },   /* sideways scrolling; the cursor's shape */
	{ CSI_DRAWS, "", "!", "p" },     /* soft reset */
	{ CSI_DRAWS, "", "$", "rtvxz" }, /* rectangles */
	{ CSI_DRAWS, "?", "", "JK" },
	{ CSI_SETS_MODES, "?", "", "hl" },
	{ CSI_SETS_KEYBOARD, ">", "", "mu" },
	{ CSI_SETS_KEYBOARD, "<", "", "u" },
	{ CSI_SETS_KEYBOARD, "=", "", "u" },
	{ CSI_ASKS, "", "", "c", { "", "0" } }, /* the terminal's kind and version */
	{ CSI_ASKS, ">", "", "cq", { "", "0" } },
	{ CSI_ASKS, "", "", "n", { "5", "6" } },         /* its status; the cursor's place */
	{ CSI_ASKS, "?", "", "n", { "6", "996" } },      /* that place; dark or light */
	{ CSI_ASKS, "", "", "t", { "14", "16", "18" } }, /* sizes. 20 and 21 repeat the title */
	{ CSI_ASKS, "?", "", "mu", { "", "4" } },        /* how keys are sent */
	{ CSI_ASKS, "", "$", "p" },                      /* whether a mode is set */
	{ CSI_ASKS, "?", "$", "p" },
};

/* DEC's private modes for the cursor, the screen, the keypad and bracketed paste. */
static const unsigned long QUIET_MODES[] = {
	1, 3, 4, 5, 6, 7, 12, 25, 45, 47, 66, 69, 1007, 1034, 1047, 1048, 1049, 2004, 2026, 2027
};

/* Those of them that a program sets once, and not each time that it draws. */
static const struct {
	unsigned long number;
	bool starts_set;
} SCREEN_MODES[] = { { 47 }, { 1047 }, { 1049 }, { 1 }, { 7, true }, { 25, true }, { 2004 } };

/* Those for reports of the mouse, the focus, the colour scheme and the window's size. */
static const unsigned long REPORTING_MODES[] = { 9,    1000, 1002, 1003, 1004, 1005,
						 1006, 1015, 1016, 2031, 2048 };

static const char *const TITLE_COMMANDS[] = { "0", "1", "2", NULL };
static const char *const COLOUR_COMMANDS[] = { "4",   "10",  "11",  "12",  "17",  "19", "104",
					       "110", "111", "112", "117", "119", NULL };

/* A click on another kind of link starts whatever program has registered for it. */
static const char *const LINK_SCHEMES[] = { "http://", "https://", "file://", "mailto:" };

static bool has_only(const char *text, const char *letters)
{
	return text[strspn(text, letters)] == '\0';
}

static bool may_ask(struct escape_filter *filter)
{
	filter->has_asked |= filter->allows_reports;
	return filter->allows_reports;
}

static bool may_query(struct escape_filter *filter)
{
	return !filter->drops_queries && may_ask(filter);
}

static bool allows_mode(struct escape_filter *filter, unsigned long mode, bool sets)
{
	for (size_t i = 0; i < COUNT_OF(SCREEN_MODES); i++)
		if (SCREEN_MODES[i].number == mode)
			filter->screen_modes = (filter->screen_modes & ~(1U << i)) |
					       (uint32_t)(sets != SCREEN_MODES[i].starts_set) << i;
	for (size_t i = 0; i < COUNT_OF(QUIET_MODES); i++)
		if (QUIET_MODES[i] == mode)
			return true;
	for (size_t i = 0; i < COUNT_OF(REPORTING_MODES); i++) {
		if (REPORTING_MODES[i] != mode)
			continue;
		if (!sets)
			filter->reporting_modes &= ~(1U << i);
		else if (may_ask(filter))
			filter->reporting_modes |= 1U << i;
		return filter->allows_reports;
	}
	return false;
}

static void set_modes(struct escape_filter *filter, char *parameters, char final, struct text *out)
{
	size_t count = 0;
	for (const char *word; (word = strsep(&parameters, ";"));) {
		unsigned long mode = has_only(word, DIGITS) ? strtoul(word, NULL, 10) : 0;
		if (allows_mode(filter, mode, final == 'h'))
			text_printf(out, "%s%lu", count++ > 0 ? ";" : CSI "?", mode);
	}
	if (count > 0)
		text_add(out, &final, 1);
}

static bool allows_keyboard(struct escape_filter *filter, char marker, const char *parameters,
			    char final)
{
	if (!filter->allows_reports)
		return false;
	if (final == 'm') {
		bool is_on =
			after_prefix(parameters, "4;") && isdigit((unsigned char)parameters[2]);
		filter->modifies_keys = is_on ? (uint8_t)(parameters[2] - '0') : 0;
		return same(parameters, "4") || after_prefix(parameters, "4;");
	}
	if (marker == '=')
		filter->sets_keyboard |= filter->keyboard_pushes == 0;
	else if (marker == '<')
		filter->keyboard_pushes =
			excess(filter->keyboard_pushes, strtoul(parameters, NULL, 10) ?: 1);
	else if (filter->keyboard_pushes < ESCAPE_KEYBOARD_PUSHES_MAX)
		filter->keyboard_pushes++;
	if (marker != '<')
		filter->keyboard_flags[filter->keyboard_pushes] =
			strtoul(parameters, NULL, 10) & KEYBOARD_FLAGS;
	return true;
}

static enum csi_kind classify(const char *marker, const char *parameters, const char *intermediates,
			      char final)
{
	for (const struct csi_rule *rule = CSI_RULES; rule < CSI_RULES + COUNT_OF(CSI_RULES);
	     rule++)
		if (same(rule->marker, marker) && same(rule->intermediates, intermediates) &&
		    strchr(rule->finals, final) &&
		    (!rule->parameters[0] || listed(rule->parameters, parameters)))
			return rule->kind;
	return CSI_DROPPED;
}

static void end_csi(struct escape_filter *filter, char final, struct text *out)
{
	if (filter->held_size > CSI_BYTES_MAX)
		return;
	const char *at = filter->held;
	char marker[2] = "", parameters[CSI_BYTES_MAX + 1];
	if (*at >= '<')
		marker[0] = *at++;
	size_t size = strspn(at, DIGITS ";:");
	memcpy(parameters, at, size);
	parameters[size] = '\0';

	enum csi_kind kind = classify(marker, parameters, at + size, final);
	if (kind == CSI_SETS_MODES) {
		set_modes(filter, parameters, final, out);
	} else if (kind == CSI_DRAWS || (kind == CSI_ASKS && may_query(filter)) ||
		   (kind == CSI_SETS_KEYBOARD &&
		    allows_keyboard(filter, marker[0], parameters, final))) {
		filter->statuses_owed += final == 'n' && same(filter->held, "5");
		text_put(out, CSI);
		text_add(out, filter->held, filter->held_size);
		text_add(out, &final, 1);
	}
}

/* An empty address ends a link. */
static bool allows_link(const char *argument)
{
	const char *semicolon = strchr(argument, ';');
	for (size_t i = 0; semicolon && i < COUNT_OF(LINK_SCHEMES); i++)
		if (!semicolon[1] || after_prefix(semicolon + 1, LINK_SCHEMES[i]))
			return true;
	return false;
}

static bool allows_osc(struct escape_filter *filter)
{
	char command[4] = "";
	size_t size = strcspn(filter->held, ";");
	if (size >= sizeof(command))
		return false;
	memcpy(command, filter->held, size);
	const char *argument = filter->held + size + (filter->held[size] == ';');

	if (listed(TITLE_COMMANDS, command))
		return argument[0] != '?';
	if (listed(COLOUR_COMMANDS, command))
		return has_only(argument, DIGITS LETTERS ";:/#.? ") &&
		       (!strchr(argument, '?') || may_query(filter));
	if (same(command, "8"))
		return allows_link(argument);

	/* A progress bar, or a notification. With other numbers, ConEmu runs programs. */
	if (same(command, "9") && after_prefix(argument, "4;"))
		return has_only(argument, DIGITS ";");
	return same(command, "9") && (isalpha((unsigned char)argument[0]) || (argument[0] & 0x80));
}

static void begin(struct escape_filter *filter, enum escape_state state)
{
	filter->state = state;
	filter->held[filter->held_size = 0] = '\0';
	filter->is_malformed = false;
}

static void hold(struct escape_filter *filter, const unsigned char *bytes, size_t size)
{
	filter->is_malformed |= size > ESCAPE_BYTES_MAX - filter->held_size;
	if (filter->is_malformed)
		return;
	memcpy(filter->held + filter->held_size, bytes, size);
	filter->held[filter->held_size += size] = '\0';
}

static void take_after_esc(struct escape_filter *filter, unsigned char byte, struct text *out)
{
	hold(filter, &byte, 1);
	if (byte < '0')
		return;
	enum escape_state next = ESCAPE_GROUND;
	if (same(filter->held, "["))
		next = ESCAPE_CSI;
	else if (same(filter->held, "]"))
		next = ESCAPE_OSC;
	else if (filter->held_size == 1 && strchr("PX^_k", byte))
		next = ESCAPE_STRING;
	else if (listed(ESCAPES, filter->held))
		text_printf(out, "\033%s", filter->held);
	begin(filter, next);
}

/* ESC ends a string whatever follows. The backslash of an ST is then dropped, as on no list. */
static void take_control(struct escape_filter *filter, unsigned char byte, struct text *out)
{
	bool ends_osc = filter->state == ESCAPE_OSC && (byte == BEL || byte == ESC);
	if (ends_osc && !filter->is_malformed && allows_osc(filter))
		text_printf(out, "\033]%s%s", filter->held, byte == BEL ? "\a" : "\033\\");

	if (byte == ESC)
		begin(filter, ESCAPE_ESC);
	else if (ends_osc || byte == CAN || byte == SUB)
		begin(filter, ESCAPE_GROUND);
	else if (filter->state == ESCAPE_OSC || filter->state == ESCAPE_STRING)
		filter->is_malformed = true;
	else if (byte != 0 && strchr(CONTROLS, byte))
		text_add(out, (const char *)&byte, 1);
}

static void take_ascii(struct escape_filter *filter, unsigned char byte, struct text *out)
{
	if (byte < ' ' || byte == DEL) {
		take_control(filter, byte, out);
	} else if (filter->state == ESCAPE_GROUND) {
		text_add(out, (const char *)&byte, 1);
	} else if (filter->state == ESCAPE_ESC) {
		take_after_esc(filter, byte, out);
	} else if (filter->state == ESCAPE_CSI && byte >= '@') {
		end_csi(filter, (char)byte, out);
		begin(filter, ESCAPE_GROUND);
	} else {
		hold(filter, &byte, 1);
	}
}

/* Takes the bytes in `character`. If they are none, or a C1 control, U+FFFD stands for them. */
static void end_character(struct escape_filter *filter, bool is_whole, struct text *out)
{
	const unsigned char *bytes = filter->character;
	bool is_text = is_whole && !(bytes[0] == 0xc2 && bytes[1] < 0xa0);
	if (filter->state == ESCAPE_OSC || filter->state == ESCAPE_STRING) {
		filter->is_malformed |= !is_text;
		hold(filter, bytes, filter->character_size);
	} else if (is_text) {
		filter->state = ESCAPE_GROUND;
		text_add(out, (const char *)bytes, filter->character_size);
	} else {
		filter->state = ESCAPE_GROUND;
		text_put(out, REPLACEMENT);
	}
	filter->character_size = 0;
}

/* The second byte rules out overlong forms, surrogates, and what lies beyond Unicode. */
static bool continues_character(const struct escape_filter *filter, unsigned char byte)
{
	unsigned char lead = filter->character_size == 1 ? filter->character[0] : 0;
	return (byte & 0xc0) == 0x80 && !(lead == 0xe0 && byte < 0xa0) &&
	       !(lead == 0xed && byte >= 0xa0) && !(lead == 0xf0 && byte < 0x90) &&
	       !(lead == 0xf4 && byte >= 0x90);
}

static void take_byte(struct escape_filter *filter, unsigned char byte, struct text *out)
{
	if (filter->character_size > 0 && !continues_character(filter, byte))
		end_character(filter, false, out);
	if (byte < 0x80) {
		take_ascii(filter, byte, out);
		return;
	}
	filter->character[filter->character_size++] = byte;
	unsigned char lead = filter->character[0];
	if (lead < 0xc2 || lead > 0xf4)
		end_character(filter, false, out);
	else if (filter->character_size == 2U + (lead >= 0xe0) + (lead >= 0xf0))
		end_character(filter, true, out);
}

void escape_filter(struct escape_filter *filter, struct cursor bytes, struct text *out)
{
	while (bytes.left > 0) {
		size_t plain = 0;
		if (escape_is_between(filter))
			while (plain < bytes.left && bytes.at[plain] >= ' ' &&
			       bytes.at[plain] < DEL)
				plain++;
		if (plain > 0)
			text_add(out, (const char *)cursor_take(&bytes, plain), plain);
		else
			take_byte(filter, (unsigned char)cursor_next(&bytes), out);
	}
}

void escape_see_input(struct escape_filter *filter, struct cursor bytes)
{
	for (int byte; filter->statuses_owed > 0 && (byte = cursor_next(&bytes)) != CURSOR_END;) {
		size_t *matched = &filter->status_matched;
		*matched = byte == STATUS_ANSWER[*matched] ? *matched + 1 : byte == ESC;
		if (*matched == strlen(STATUS_ANSWER)) {
			*matched = 0;
			filter->statuses_owed--;
		}
	}
}

static void put_reporting_modes(const struct escape_filter *filter, char final, struct text *out)
{
	for (size_t i = 0; i < COUNT_OF(REPORTING_MODES); i++)
		if (filter->reporting_modes & (1U << i))
			text_printf(out, CSI "?%lu%c", REPORTING_MODES[i], final);
}

bool escape_pause_reports(struct escape_filter *filter, struct text *out)
{
	bool has_asked = filter->has_asked;
	filter->allows_reports = filter->has_asked = false;
	if (has_asked) {
		put_reporting_modes(filter, 'l', out);
		text_put(out, STATUS_QUERY);
		filter->statuses_owed++;
	}
	return has_asked;
}

void escape_resume_reports(struct escape_filter *filter, struct text *out)
{
	filter->allows_reports = true;
	filter->has_asked = filter->reporting_modes != 0;
	put_reporting_modes(filter, 'h', out);
}

static void put_screen_modes(const struct escape_filter *filter, bool undoes, struct text *out)
{
	for (size_t i = 0; i < COUNT_OF(SCREEN_MODES); i++)
		if (filter->screen_modes & (1U << i))
			text_printf(out, CSI "?%lu%c", SCREEN_MODES[i].number,
				    SCREEN_MODES[i].starts_set == undoes ? 'h' : 'l');
}

void escape_put_modes(const struct escape_filter *filter, struct text *out)
{
	put_screen_modes(filter, false, out);
	put_reporting_modes(filter, 'h', out);
	for (size_t i = filter->sets_keyboard ? 0 : 1; i <= filter->keyboard_pushes; i++)
		text_printf(out, CSI "%c%uu", i == 0 ? '=' : '>', filter->keyboard_flags[i]);
	if (filter->modifies_keys)
		text_printf(out, CSI ">4;%um", filter->modifies_keys);
}

/* Each screen has its own stack of keyboard flags. */
void escape_restore_screen(struct escape_filter *filter, struct text *out)
{
	escape_restore_keyboard(filter, out);
	put_screen_modes(filter, true, out);
	text_put(out, CSI "m\r\n");
	filter->screen_modes = 0;
}

void escape_restore_keyboard(struct escape_filter *filter, struct text *out)
{
	if (filter->keyboard_pushes > 0)
		text_printf(out, CSI "<%uu", filter->keyboard_pushes);
	if (filter->sets_keyboard)
		text_put(out, CSI "=0u");
	if (filter->modifies_keys)
		text_put(out, CSI ">4m");
	filter->keyboard_pushes = filter->modifies_keys = 0;
	filter->sets_keyboard = false;
}
