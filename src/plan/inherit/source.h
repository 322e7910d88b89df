/* The host's side of --inherit. A sandbox may have worked in the user's dotfiles. */
#pragma once

#include "plan/core/builder.h"

#define FROM_INHERIT FROM("--inherit")

/* Returns false if nothing is there, or if it is not to be shown. */
bool inherit_find(struct plan *plan, const char *path, struct resolved *source);

/* Covers a shared file that is a key, and blanks the tokens in a script or a text. */
void inherit_cover_tokens(struct plan *plan, const char *path, struct origin origin);

/* The same for a file that may hold settings, with no notice. Returns whether it is shown in part.
 */
bool inherit_cover_settings(struct plan *plan, const char *path, struct origin origin);

/* Writes the text of that file without its secrets. Returns whether it had any. */
bool inherit_blank(const char *path, const char *text, struct text *out);

/* Whether a program keeps its history there, beside its settings. */
bool inherit_is_record(const char *folder, const char *name);

/* Shares the scripts in the home folder that a hook's or a server's command names. */
void inherit_share_programs(struct plan *plan, const char *command);

/* Shares it read-only, and hides the secret files in it. */
void inherit_share(struct plan *plan, const struct resolved *source, const char *dest);
