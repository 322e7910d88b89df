#include "front/envd/user.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/path.h"
#include "init/sudo.h"

/* By name, unless that is NULL. */
static bool look_up(struct pool *pool, const char *name, uid_t uid, struct user *user)
{
	FILE *file = fopen("/etc/passwd", "re");
	if (!file)
		return false;
	const struct passwd *row;
	while ((row = fgetpwent(file)) && (name ? !same(row->pw_name, name) : row->pw_uid != uid))
		continue;
	if (row)
		*user = (struct user){ pool_string(pool, row->pw_name),
				       pool_string(pool, row->pw_dir), row->pw_uid, row->pw_gid };
	fclose(file);
	return row;
}

bool user_has_sudo(void)
{
	return access(SUDO_PATH, X_OK) == 0;
}

static unsigned before_sudo(const char *variable, unsigned own)
{
	const char *number = geteuid() == 0 ? getenv(variable) : NULL;
	return number ? (unsigned)strtoul(number, NULL, 10) : own;
}

int user_find(struct pool *pool, const char *name, struct user *user, struct error *err)
{
	uid_t own = before_sudo("SUDO_UID", getuid());
	bool is_named = name && name[0];
	if (is_named && !look_up(pool, name, 0, user))
		return fail_saying(err, -EKEYREJECTED, "the sandbox has no user '%.64s'", name);
	if (!is_named || user->uid == own)
		*user = (struct user){ user_name_of(pool, own), getenv("HOME") ?: "/", own,
				       before_sudo("SUDO_GID", getgid()), true };
	if (!user->is_default && !user_has_sudo())
		return fail_saying(err, -EKEYREJECTED,
				   "the sandbox has no sudo, so nothing can be done as '%.64s'",
				   name);
	return pool_check(pool, err);
}

const char *user_path(struct pool *pool, const struct user *user, const char *typed)
{
	const char *relative = same(typed, "~") ? "" : after_prefix(typed, "~/");
	return path_clean(pool, relative ? pool_printf(pool, "%s/%s", user->home, relative)
					 : path_join(pool, user->home, typed));
}

const char *user_name_of(struct pool *pool, uid_t uid)
{
	struct user user;
	return look_up(pool, NULL, uid, &user) ? user.name : pool_printf(pool, "%u", uid);
}

const char *user_group_of(struct pool *pool, gid_t gid)
{
	FILE *file = fopen("/etc/group", "re");
	const struct group *row = NULL;
	while (file && (row = fgetgrent(file)) && row->gr_gid != gid)
		continue;
	const char *name = row ? pool_string(pool, row->gr_name) : pool_printf(pool, "%u", gid);
	if (file)
		fclose(file);
	return name;
}
