/* Prints changes in git's patch format, with notes as comments, which `git apply` passes over. */
#pragma once

#include "review/review.h"

#define PATCH_FILE_BYTES_MAX (64 * MIB)

struct patch_style {
	bool is_terminal; /* control characters are spelled out, and binary data is left out */
	bool has_colour;
};

struct patch_size {
	size_t added, removed; /* lines */
	bool is_binary;
};

/* "# TEXT", in printable characters. */
void patch_note(const struct patch_style *style, bool is_warning, const char *format, ...)
	PRINTF_LIKE(3, 4);

void patch_print(struct review *review, const struct change *change,
		 const struct patch_style *style);

/* The difference between two texts, as a comment. */
void patch_print_commented(const char *before, const char *after, const struct patch_style *style);

struct patch_size patch_measure(struct review *review, const struct change *change);
