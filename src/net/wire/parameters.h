/*
 * Picks named values out of a query or a body as it streams by. It reads as the most lenient server
 * would, and never fails: its purpose is to miss nothing that a server could find.
 */
#pragma once

#include "base/cursor.h"

#define PARAMETER_NAME_BYTES_MAX 47
#define PARAMETER_VALUE_BYTES_MAX 4095

enum syntax {
	SYNTAX_QUERY,
	SYNTAX_FORM,      /* application/x-www-form-urlencoded */
	SYNTAX_JSON,      /* the strings under each member of the outermost object */
	SYNTAX_MULTIPART, /* the first line of each part that has a name */
};

/* Servers differ over case and punctuation, so a name has just its letters and digits, in lower
 * case. A long one has its end. */
struct parameter_name {
	char text[PARAMETER_NAME_BYTES_MAX + 1];
};

struct parameter {
	struct parameter_name name;
	char value[PARAMETER_VALUE_BYTES_MAX + 1]; /* decoded, and without its NULs */
	size_t size;
	bool is_cut;
};

struct parameters {
	enum syntax syntax;
	struct parameter found;

	/* Private. */
	int state;
	bool was_found, is_value;
	size_t depth;
	unsigned digits_left, code;
	size_t matched;
};

struct parameter_name parameter_name_of(const char *text);

/* Reads on until `found` is whole, and returns false if `in` ends first. */
bool parameters_next(struct parameters *parameters, struct cursor *in, bool is_last);
