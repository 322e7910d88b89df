/* The signals that a shell sends to a job. hutch blocks them, reads them, and passes them on. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* Has the command killed. Unlike after SIGKILL, hutch still tidies up and reports. */
#define SIGNAL_CANCEL SIGALRM

/* What dnotify sends. */
#define WATCH_SIGNAL SIGURG

/* Blocks them, and returns a descriptor to read them from; or a negative errno. */
int signals_take(sigset_t *before);

/* Blocks only those that ask us to end, for signals_ask_to_end() to find. */
void signals_hold(sigset_t *before);

/* Drops those that are pending, which were meant for a run that is over, and closes `fd`. */
void signals_give_back(int *fd, const sigset_t *before);

/* Returns 0 if there is none. Sets `*was_interrupted` for a SIGINT from the terminal. */
int signals_next(int fd, bool *was_interrupted);

bool signal_asks_to_end(int signal);

/* Whether such a one is pending. */
bool signals_ask_to_end(void);

/* Stops this process, or its whole job, until it is resumed. */
void signals_stop_self(bool whole_job);
