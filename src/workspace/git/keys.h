/* What a sandbox may see of git config, and what the host may take from it. */
#pragma once

#include "workspace/git/config.h"

/* Adds to `shown` all of git's own settings but those that hold or fetch a credential. */
void gitkeys_show(struct pool *pool, const struct gitconfig *config, struct gitconfig *shown);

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
