/*
 * The stored logins: a folder for each agent, with a file of records for each login. One is the
 * user's, which only `hutch login` makes. Any other came out of a sandbox, may be an attacker's,
 * and is named for the one kept folder and project that it serves.
 */
#pragma once

#include "base/records.h"
#include "net/rules/logins.h"

#define LOGIN_USERS "user"

#define AUTO_JSON __attribute__((cleanup(json_decrefp)))

const char *login_store_folder(struct pool *pool, const char *store,
			       const struct agent_login *login);

/* Makes the folder, and waits for the lock that each writer holds. Returns its descriptor. */
int login_store_lock(const char *folder, struct error *err);

/* An empty map if there is none; NULL on failure. */
json_t *login_store_load(const char *folder, const char *name, struct error *err);

int login_store_save(int folder_fd, const char *name, json_t *records, struct error *err);

/* Returns how many logins there were. */
int login_store_clear(const char *folder, struct error *err);
