/*
 * Works on an agent's JSON file by its template; see struct login_file. ["$NAME"] stands for a list
 * of the words in that member. The file is the sandbox's, and may hold anything. What the template
 * doesn't name is left alone.
 */
#pragma once

#include "base/json.h"

/* Adds to `members` each that the file has. */
void template_read(json_t *template, const json_t *file, json_t *members);

enum template_mode {
	TEMPLATE_DEFAULTS, /* only where the file has nothing */
	TEMPLATE_REPLACE,
	TEMPLATE_MOVE, /* also removes what is null in the template */
};

void template_fill(json_t *template, const json_t *members, enum template_mode mode, json_t *file);

/* Removes from the file all that the template gives a value, and the objects that this empties. */
void template_erase(json_t *template, json_t *file);
