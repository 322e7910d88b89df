/*
 * Relays between the user's terminal and the sandbox's own pty, so that the command never holds the
 * user's. When input and output both go to the terminal, it is put in raw mode and the pty does the
 * editing. In a pipeline, a pager may be using it too: then it is left as it is and whole lines are
 * passed on, until the command changes the pty's mode. All output goes through the escape filter.
 */
#pragma once

#include "base/pool.h"
#include "init/session.h"
#include "supervisor/complaints.h"
#include "supervisor/terminal/escape.h"
#include "supervisor/terminal/pump.h"

#define TERMINAL_WAITS 2
#define TERMINAL_RECHECK_MS 50

/* More than a pty can hold. What comes after is a service's. */
#define TERMINAL_LAST_READS 64

struct terminal {
	int in_fd, out_fd; /* our own descriptors for the user's terminal, or -1 */
	int master_fd;
	struct termios saved;
	struct pump input, output; /* the bytes of `output` are those of `shown` */
	struct output_tail tail;
	struct escape_filter filter;
	struct text shown;
	struct text echo; /* what the pty is about to echo, though the user has seen it already */
	bool wants_raw, is_raw;
	bool may_read;
	bool is_detachable;   /* the command outlives the terminal */
	bool shows_question;  /* in its title */
	uint64_t widen_at_ms; /* the end of terminal_redraw(), or 0 */
	unsigned reads_left;  /* of output, where others than the command may keep writing; or 0 */
	bool saw_suspend_key;
	bool saw_interrupt_key; /* in the last input */
};

void terminal_init(struct terminal *terminal);

/* Points each of the session's streams that is a terminal at the pty. */
int terminal_open(struct terminal *terminal, struct pool *pool, struct session *session,
		  struct error *err);

/* Borrows the pty's master. */
void terminal_attach(struct terminal *terminal, int master_fd);

/* Catches up with the foreground and with the pty's mode. Returns whether to call it again soon. */
bool terminal_recheck(struct terminal *terminal);

/* Whether standard error is a terminal that no full-screen program is drawing on. */
bool terminal_shows_lines(const struct terminal *terminal);

/*
 * If a program is drawing on the terminal, rings the bell, sends `text` as a notification, and says
 * in the title that a question waits. Returns whether `text` must stay off standard error.
 */
bool terminal_show_question(struct terminal *terminal, const char *text);

/* Gives the title back. */
void terminal_end_question(struct terminal *terminal);

/* Shows what the command wrote while it had no terminal. */
void terminal_replay(struct terminal *terminal, struct cursor bytes);

/* Has a full-screen program draw all again. */
void terminal_redraw(struct terminal *terminal);

/* Leaves the pty to someone else. `modes` gets what escape_put_modes() gives. */
void terminal_detach(struct terminal *terminal, struct text *modes);

void terminal_waits(const struct terminal *terminal, struct pollfd waits[TERMINAL_WAITS]);
void terminal_relay(struct terminal *terminal, const struct pollfd waits[TERMINAL_WAITS]);
void terminal_resize(const struct terminal *terminal);

/* Passes on what output there is now. Returns false if it must wait for the terminal to take it. */
bool terminal_drain(struct terminal *terminal);

/* Passes on the rest of it, unless a signal asks us to end first. */
void terminal_finish(struct terminal *terminal, int signal_fd);

/* Gives the user's terminal its mode back, with no report left in its input, until the next
 * terminal_recheck(). */
void terminal_release(struct terminal *terminal);

void terminal_close(struct terminal *terminal);
