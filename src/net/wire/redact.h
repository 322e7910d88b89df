/*
 * Overwrites secrets in a stream with as many asterisks, so that no length changes.
 *
 * A secret may be split between two reads, so the last line of each is held back. When the host has
 * no more to say, only what looks like the start of a secret stays held. A command that can make
 * the host send bytes of its choice would learn from that, byte by byte, whether it had guessed
 * right. So the content counts only a few times in a run.
 */
#pragma once

#include "base/cursor.h"
#include "base/pool.h"

#define REDACT_PAUSE_MS 250

/* After a long pause, the start of a secret is still held if it is at least this long. */
#define REDACT_TELLING_BYTES 4

/* Each such hold could confirm one guessed byte. After this many, the whole line stays held. */
#define REDACT_HINTS_MAX 3

struct needles {
	struct strings all; /* none has a control character */
	size_t longest;
};

struct redactor {
	const struct needles *needles;
	struct text raw, shown; /* the end of the stream, as it came and as it is passed on */
	size_t held;            /* how much of that has yet to be passed on */
	bool has_hinted;        /* about the bytes that it holds now */
};

/* Adds a secret, and its three forms within base64, in which Basic authentication sends it. */
void needles_add_secret(struct pool *pool, struct needles *needles, const char *secret);

void redactor_feed(struct redactor *redactor, struct cursor bytes, struct text *out);

/* For when there is nothing to read. It `is_long` after REDACT_PAUSE_MS. All of a run's redactors
 * share `hint_count`. */
void redactor_pause(struct redactor *redactor, bool is_long, size_t *hint_count, struct text *out);

/* Passes on all that is held, at the end of a message. */
void redactor_flush(struct redactor *redactor, struct text *out);

void redactor_free(struct redactor *redactor);

/* For a text that is whole. */
void redact_whole(const struct needles *needles, struct cursor bytes, struct text *out);
