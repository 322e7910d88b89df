/* Two allow-lists of git config keys: what a sandbox may see, and what the host may take from it.
 */
#pragma once

#include "workspace/git/config.h"

/* Adds to `shown` what the sandbox may see of a repository's config, with no credentials in URLs.
 */
void gitkeys_show_repository(struct pool *pool, const struct gitconfig *config,
			     struct gitconfig *shown);

/* The same for the system's and the user's config: identity, and settings that shape commits. */
void gitkeys_show_personal(struct pool *pool, const struct gitconfig *config,
			   struct gitconfig *shown);

/*
 * Whether git on the host can obey this entry without running a program of the sandbox's choice.
 * `config` is the whole that it would be part of: a remote with no URL is taken for a local path,
 * whose hooks a push would run.
 */
bool gitkeys_is_safe(const struct gitconfig_entry *entry, const struct gitconfig *config);

/* Whether this key says how a repository is stored, which is settled when it is made. */
bool gitkeys_is_format(const struct gitconfig_entry *entry);

/* Whether this key says where a remote or a submodule lies. */
bool gitkeys_is_address(const struct gitconfig_entry *entry);

const char *giturl_without_credentials(struct pool *pool, const char *url);

/* Whether a URL names another machine over HTTP(S), ssh or git's own protocol. */
bool giturl_is_remote(const char *url);
