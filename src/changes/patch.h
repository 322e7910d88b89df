/* Prints files in git's patch format, with notes as comments, which `git apply` passes over. */
#pragma once

#include <sys/stat.h>

#include "base/text.h"

#define PATCH_FILE_BYTES_MAX (64 * MIB)

struct patch_style {
	bool is_terminal; /* control characters are spelled out, and binary data is left out */
	bool has_colour;
	bool is_comment; /* the same, and each line begins with "# " */
};

/* A file's content, or a link's target. Any other kind of file counts as none. */
struct patch_side {
	struct text text;
	mode_t mode; /* as in st_mode; 0 for none */
};

struct patch_sides {
	struct patch_side old, new;
};

#define AUTO_SIDES __attribute__((cleanup(patch_sides_free)))
void patch_sides_free(struct patch_sides *sides);

struct patch_size {
	size_t added, removed; /* lines */
	bool is_binary;
};

/* "# TEXT", in printable characters. */
void patch_note(const struct patch_style *style, bool is_warning, const char *format, ...)
	PRINTF_LIKE(3, 4);

/* `prefix` leads from the repository's top to where `path` starts: "", or it ends with a slash. */
void patch_print_file(const char *prefix, const char *path, const struct patch_sides *sides,
		      const struct patch_style *style);

/* Only the hunks, as a comment. */
void patch_print_commented(const struct text *old, const struct text *new,
			   const struct patch_style *style);

struct patch_size patch_count(const struct patch_sides *sides);

/* "added", "modified", "deleted" or "replaced", for two values of st_mode. */
const char *patch_status(mode_t old, mode_t new);
