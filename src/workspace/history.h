/*
 * Asks whether a repository's history held some files before a run. hutch-libgit2 answers. It
 * starts from the refs that the user has had, and checks each object against its hash, so nothing
 * that the command has written since can count.
 */
#pragma once

#include "workspace/state.h"
#include "workspace/trusted.h"

#define HISTORY_PROGRAM "hutch-libgit2"
#define HISTORY_TASK "--find-in-history"

/* The packed lists that the helper is sent. It answers with a byte for each path: 1 if it was held.
 */
enum history_part {
	HISTORY_OBJECTS, /* their folder */
	HISTORY_TIPS,
	HISTORY_PATHS, /* from the top of the working tree, after "l" for a link, "x" for a program,
			  "c" for a conflict, or "f" */
	HISTORY_HASHES, /* one for each path */
	HISTORY_PART_COUNT,
};

struct history_question {
	const struct folder *folder;
	const struct file *file;
	struct text content;
	bool is_held; /* the answer. In doubt, it is no */
};

void history_ask(const struct workspace *workspace, json_t *trusted,
		 struct history_question *questions, size_t count);
