/*
 * Git's config syntax: reading it, writing it, and editing it without disturbing the rest. The text
 * may come from a sandbox. What git would reject is rejected, so the two never read one file in two
 * ways.
 */
#pragma once

#include "base/pool.h"

#define GITCONFIG_BYTES_MAX (4 * MIB)
#define GITCONFIG_ENTRIES_MAX 65536

struct gitconfig_entry {
	const char *section;    /* lower case */
	const char *subsection; /* or NULL */
	const char *name;       /* lower case; NULL for the header of a section */
	const char *value;      /* NULL for a bare name, which means true */
	size_t start, end;      /* where it stands in the text */
};

struct gitconfig {
	struct gitconfig_entry *entries;
	size_t count;
};

/* Appends the entries of the text to `config`, headers included. */
int gitconfig_parse(struct pool *pool, const char *bytes, size_t size, struct gitconfig *config,
		    struct error *err);

void gitconfig_add(struct pool *pool, struct gitconfig *config,
		   const struct gitconfig_entry *entry);

/* Whether this is the key `section`.`name`, with no subsection. */
bool gitconfig_is(const struct gitconfig_entry *entry, const char *section, const char *name);

bool gitconfig_same_key(const struct gitconfig_entry *a, const struct gitconfig_entry *b);
bool gitconfig_has_key(const struct gitconfig *config, const struct gitconfig_entry *key);

/* Whether two configs hold the same values for `key`, in the same order. */
bool gitconfig_agree(const struct gitconfig *a, const struct gitconfig *b,
		     const struct gitconfig_entry *key);

/* The last value of a key with no subsection, or NULL. */
const char *gitconfig_get(const struct gitconfig *config, const char *section, const char *name);

/* "section.subsection.name" */
const char *gitconfig_key_text(struct pool *pool, const struct gitconfig_entry *entry);

void gitconfig_write(const struct gitconfig *config, struct text *out);

/*
 * Writes `text`, which parses as `parsed`, without any value of the keys in `removed`, and with
 * `added` at its end.
 */
void gitconfig_edit(const struct text *text, const struct gitconfig *parsed,
		    const struct gitconfig *removed, const struct gitconfig *added,
		    struct text *out);
