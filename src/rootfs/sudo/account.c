#include "rootfs/sudo/account.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>

#define AUTO_FILE __attribute__((cleanup(close_file)))

static void close_file(FILE **file)
{
	if (*file)
		fclose(*file);
}

static bool matches(const char *wanted, const char *name, unsigned id)
{
	char number[16];
	snprintf(number, sizeof(number), "#%u", id);
	return same(wanted, name) || same(wanted, number);
}

static bool find_user(struct pool *pool, const char *user, struct account *account)
{
	AUTO_FILE FILE *file = fopen("/etc/passwd", "re");
	for (const struct passwd *entry; file && (entry = fgetpwent(file));) {
		if (!entry->pw_shell || !matches(user, entry->pw_name, entry->pw_uid))
			continue;
		*account = (struct account){
			.name = pool_string(pool, entry->pw_name),
			.home = pool_string(pool, entry->pw_dir),
			.shell =
				entry->pw_shell[0] ? pool_string(pool, entry->pw_shell) : "/bin/sh",
			.uid = entry->pw_uid,
			.gid = entry->pw_gid,
		};
		return true;
	}
	return false;
}

static bool join(struct account *account, gid_t gid)
{
	for (size_t i = 0; i < account->group_count; i++)
		if (account->groups[i] == gid)
			return true;
	if (account->group_count == ACCOUNT_GROUPS_MAX)
		return false;
	account->groups[account->group_count++] = gid;
	return true;
}

static int find_groups(const char *primary, struct account *account, struct error *err)
{
	join(account, account->gid);
	AUTO_FILE FILE *file = fopen("/etc/group", "re");
	for (const struct group *entry; file && (entry = fgetgrent(file));) {
		bool is_primary = primary && matches(primary, entry->gr_name, entry->gr_gid);
		if (is_primary) {
			account->gid = entry->gr_gid;
			primary = NULL;
		}
		if ((is_primary || listed((const char *const *)entry->gr_mem, account->name)) &&
		    !join(account, entry->gr_gid))
			return refuse(err, "%s is in more than %d groups", account->name,
				      ACCOUNT_GROUPS_MAX);
	}
	return primary ? refuse(err, "unknown group %s", primary) : 0;
}

int account_find(struct pool *pool, const char *user, const char *group, struct account *account,
		 struct error *err)
{
	/* Root needs no entry, or a damaged /etc/passwd could not be repaired. */
	*account = (struct account){ .name = "root", .home = "/root", .shell = "/bin/sh" };
	if (!find_user(pool, user, account) && !matches(user, account->name, 0))
		return refuse(err, "unknown user %s", user);
	return pool_check(pool, err) ?: find_groups(group, account, err);
}
