/* The .gitignore files on the way down to a folder, which a sandbox may have written. */
#pragma once

#include "workspace/survey.h"

#define IGNORES_FILE_BYTES_MAX (256 * KIB)

struct ignores {
	const struct ignores *outer; /* or NULL */
	const char *folder;
	struct text rules;
};

#define AUTO_IGNORES __attribute__((cleanup(ignores_free)))

void ignores_free(struct ignores *ignores);

/*
 * Reads a folder's rules, which then lie over `outer`: from the store if that is given, and else
 * from the folder itself. A repository starts afresh, with those of its info/exclude.
 */
void ignores_enter(struct ignores *ignores, const struct ignores *outer,
		   const struct folder *folder, const struct store *store);

/* Of a path in the last folder entered, or beneath it. The folders on its way are not asked about.
 */
bool ignores_match(const struct ignores *ignores, const char *path, bool is_folder);
