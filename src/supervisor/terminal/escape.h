/*
 * Filters what a hostile program writes to a terminal. Valid UTF-8 passes, and so do the control
 * characters and escape sequences on an allow-list. A sequence is held until it is whole, so the
 * terminal is never left inside one, and can't read the stream in another way than we did.
 *
 * No sequence on the list reaches the clipboard or a file, or has the terminal repeat a text. Some
 * have it send a report, which is input to whoever reads the terminal next. Those pass only while
 * that is the program itself.
 */
#pragma once

#include "base/cursor.h"
#include "base/text.h"

#define ESCAPE_BYTES_MAX 4096 /* of one sequence; a longer one is dropped */
#define ESCAPE_KEYBOARD_PUSHES_MAX 64
#define ESCAPE_MODES_BYTES_MAX 768 /* of what escape_put_modes() adds */

enum escape_state {
	ESCAPE_GROUND,
	ESCAPE_ESC,
	ESCAPE_CSI,
	ESCAPE_OSC,
	ESCAPE_STRING, /* DCS, APC, PM, SOS, or screen's title */
};

/* Starts as zeros. */
struct escape_filter {
	enum escape_state state;
	char held[ESCAPE_BYTES_MAX + 1]; /* the sequence so far, without its introducer */
	size_t held_size;
	bool is_malformed;
	unsigned char character[4]; /* the UTF-8 character so far */
	size_t character_size;

	bool allows_reports;      /* from escape_resume_reports() on */
	bool drops_queries;       /* the output is old, so no one awaits an answer */
	bool has_asked;           /* for a report, since escape_pause_reports() */
	uint64_t statuses_owed;   /* answers to DSR 5 */
	size_t status_matched;    /* how much of such an answer the input ends with */
	uint32_t reporting_modes; /* those that are set, by their place in our table */
	uint32_t screen_modes;    /* likewise, those that are not as in a fresh terminal */
	uint32_t keyboard_pushes; /* on the stack of kitty's keyboard protocol */
	uint8_t keyboard_flags[ESCAPE_KEYBOARD_PUSHES_MAX + 1];
	uint8_t modifies_keys; /* xterm's level */
	bool sets_keyboard;
};

void escape_filter(struct escape_filter *filter, struct cursor bytes, struct text *out);

static inline bool escape_is_between(const struct escape_filter *filter)
{
	return filter->state == ESCAPE_GROUND && filter->character_size == 0;
}

/* Takes note of what the terminal has sent. */
void escape_see_input(struct escape_filter *filter, struct cursor bytes);

/*
 * For when the terminal's input is about to go to someone else. Turns off the reports of the mouse
 * and the like. If reports may be on their way, it asks for the terminal's status and returns true:
 * a terminal answers in order, so the last has come when `statuses_owed` is 0.
 */
bool escape_pause_reports(struct escape_filter *filter, struct text *out);

/* For when the input goes to the program, at first or again. */
void escape_resume_reports(struct escape_filter *filter, struct text *out);

/* Puts a fresh terminal in the modes that the program has set. */
void escape_put_modes(const struct escape_filter *filter, struct text *out);

/* For a program that leaves the terminal with no chance to tidy up. */
void escape_restore_screen(struct escape_filter *filter, struct text *out);

/* Takes back the program's changes to how keys are sent. */
void escape_restore_keyboard(struct escape_filter *filter, struct text *out);
