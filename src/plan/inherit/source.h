/* The host's side of --inherit. A sandbox may have worked in the user's dotfiles. */
#pragma once

#include "plan/core/builder.h"

#define FROM_INHERIT FROM("--inherit")

/* Returns false if nothing is there, or if it is not to be shown. */
bool inherit_find(struct plan *plan, const char *path, struct resolved *source);

/* Covers a shared file that is a key, and blanks the tokens in a script or a text. */
void inherit_cover_tokens(struct plan *plan, const char *path, struct origin origin);

/* Shares it read-only, and hides the secret files in it. */
void inherit_share(struct plan *plan, const struct resolved *source, const char *dest);
