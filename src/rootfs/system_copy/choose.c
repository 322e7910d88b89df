/*
 * What a system copy holds. It should tell no more secrets than a plain sandbox does, so outside
 * /usr everything is here for a reason: a package shipped it so, or it is named below.
 */
#include <md5.h>

#include "rootfs/system.h"
#include "rootfs/system_copy/list.h"
#include "rootfs/system_copy/settings.h"

static const char *const APT_SOURCES[] = {
	"/etc/apt/sources.list",
	"/etc/apt/sources.list.d/*.list",
	"/etc/apt/sources.list.d/*.sources",
	"/etc/apt/mirrors/*",
	"/etc/apt/apt-mirrors.txt",
};

/* Links into /usr on most hosts, and folders on some. */
static const char *const PROGRAM_FOLDERS[] = {
	"/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32",
};

/* Keys that verify, and lists of what is installed. */
static const char *const WHOLE[] = {
	"/etc/apt/keyrings/*.asc",
	"/etc/apt/keyrings/*.gpg",
	"/etc/apt/keyrings/*.pgp",
	"/etc/apt/trusted.gpg",
	"/etc/apt/trusted.gpg.d",
	"/etc/ca-certificates.conf",
	"/etc/sgml",
	"/etc/xml",

	"/var/lib/apt/extended_states",
	"/var/lib/dictionaries-common",
	"/var/lib/dpkg/alternatives",
	"/var/lib/dpkg/arch",
	"/var/lib/dpkg/diversions",
	"/var/lib/dpkg/info",
	"/var/lib/dpkg/statoverride",
	"/var/lib/dpkg/status",
	"/var/lib/dpkg/triggers",
	"/var/lib/dpkg/updates",
	"/var/lib/emacsen-common",
	"/var/lib/ghc",
	"/var/lib/locales",
	"/var/lib/pam",
	"/var/lib/php/modules",
	"/var/lib/python",
	"/var/lib/sgml-base",
	"/var/lib/shells.state",
	"/var/lib/tex-common",
	"/var/lib/texmf",
	"/var/lib/xml-core",
};

/* Settings that packages need, though they are generated or may have been edited. */
static const char *const VETTED[] = {
	"/etc/adduser.conf",
	"/etc/apt/preferences",
	"/etc/apt/preferences.d/*",
	"/etc/debconf.conf",
	"/etc/default/locale",
	"/etc/default/useradd",
	"/etc/deluser.conf",
	"/etc/locale.conf",
	"/etc/locale.gen",
	"/etc/login.defs",
	"/etc/networks",
	"/etc/pam.d/*",
	"/etc/papersize",
	"/etc/postgresql-common/createcluster.conf",
	"/etc/python3/debian_config",
	"/etc/shells",
	"/etc/timezone",
	"/etc/ucf.conf",
};

/* Packages' scripts make these for themselves. They are shown empty. */
static const char *const EMPTIED[] = { "/var/cache/*", "/var/lib/*", "/var/log/*", "/var/spool/*" };

/* Hooks and proxies lean on services and files that the sandbox lacks. */
static const char *const APT_TIES[] = { "Invoke", "Hooks", "Pre-Install-Pkgs", "Proxy" };

static const struct {
	const char *path;
	mode_t mode;
} SKELETON[] = {
	{ "/boot", 0755 },  { "/dev", 0755 }, { "/etc", 0755 }, { "/home", 0755 },
	{ "/media", 0755 }, { "/mnt", 0755 }, { "/opt", 0755 }, { "/proc", 0755 },
	{ "/root", 0700 },  { "/run", 0755 }, { "/srv", 0755 }, { "/sys", 0755 },
	{ "/tmp", 01777 },  { "/usr", 0755 }, { "/var", 0755 }, { "/var/tmp", 01777 },
};

static void add_what_all_sandboxes_show(struct system_list *list)
{
	static const struct policy NO_OPTIONS;
	struct plan plain = { .policy = &NO_OPTIONS };
	plan_system(&plain);
	for (size_t i = 0; i < plain.layout.count; i++) {
		const struct step *step = &plain.layout.steps[i];
		if ((step->kind == STEP_SHARE || step->kind == STEP_LINK) &&
		    path_within(step->path, "/etc"))
			system_list_add_tree(list, step->path);
	}
	list->pool->failed |= plain.pool.failed;
	plan_free(&plain);
}

static bool is_settings_or_state(const char *path)
{
	return path_within(path, "/etc") || path_within(path, "/var");
}

static void add_shipped_folders(struct system_list *list, const char *file_list)
{
	AUTO_TEXT struct text paths = { 0 };
	system_list_read(list, file_list, &paths);
	for (char *rest = paths.data, *path; (path = strsep(&rest, "\n"));)
		if (path_is_clean(path) && is_settings_or_state(path))
			system_list_add(list, path, SYSTEM_FOLDERS | SYSTEM_LINKS);
}

static bool ties_apt_to_host(const char *path, const char *content)
{
	for (size_t i = 0; path_within(path, "/etc/apt") && i < COUNT_OF(APT_TIES); i++)
		if (strcasestr(content, APT_TIES[i]))
			return true;
	return false;
}

static void add_unedited_conffiles(struct system_list *list)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text status = { 0 };
	struct strings paths = { 0 }, digests = { 0 };
	system_list_read(list, "/var/lib/dpkg/status", &status);
	system_text_conffiles(&pool, text_string(&status), &paths, &digests);
	list->pool->failed |= pool.failed;
	for (size_t i = 0; !pool.failed && i < paths.count; i++) {
		AUTO_TEXT struct text file = { 0 };
		char digest[MD5_DIGEST_STRING_LENGTH];
		const char *path = paths.items[i];
		if (is_settings_or_state(path) && system_list_read(list, path, &file) &&
		    same(MD5Data((const uint8_t *)text_string(&file), file.size, digest),
			 digests.items[i]) &&
		    !ties_apt_to_host(path, text_string(&file)))
			system_list_add_as(list, path, text_string(&file), file.size);
	}
}

static void add_emptied(struct system_list *list, const char *path)
{
	system_list_add(list, path, SYSTEM_FOLDERS);
}

static void add_vetted(struct system_list *list, const char *path)
{
	AUTO_TEXT struct text file = { 0 };
	if (!system_list_read(list, path, &file))
		return;
	const char *kept = system_text_vet(list->pool, text_string(&file));
	if (kept)
		system_list_add_as(list, path, kept, strlen(kept));
}

static void add_sources(struct system_list *list, const char *path)
{
	AUTO_TEXT struct text file = { 0 };
	if (!system_list_read(list, path, &file))
		return;
	const char *kept = system_text_sources(list->pool, text_string(&file),
					       ends_with(path, ".sources"), &list->apt_lists);
	system_list_add_as(list, path, kept, strlen(kept));
}

/* With the lists of the sources that are kept, apt can install without an update first. */
static void add_package_list(struct system_list *list, const char *path)
{
	const char *name = path_name(path);
	for (size_t i = 0; i < list->apt_lists.count; i++)
		if (after_prefix(name, list->apt_lists.items[i]) && !system_text_has_token(name))
			system_list_add(list, path, SYSTEM_FILES);
}

static void add_accounts(struct system_list *list)
{
	AUTO_TEXT struct text passwd = { 0 }, group = { 0 };
	system_list_read(list, "/etc/passwd", &passwd);
	system_list_read(list, "/etc/group", &group);
	struct system_accounts kept =
		system_text_accounts(list->pool, text_string(&passwd), text_string(&group));
	system_list_make(list, "/etc/passwd", S_IFREG | 0644, 0, kept.passwd);
	system_list_make(list, "/etc/group", S_IFREG | 0644, 0, kept.group);
	system_list_make(list, "/etc/shadow", S_IFREG | 0640, kept.shadow_gid, kept.shadow);
	system_list_make(list, "/etc/gshadow", S_IFREG | 0640, kept.shadow_gid, kept.gshadow);
}

/* Links in /etc switch things on: services, modules, fonts. Each is kept if its target is. */
static void add_switch(struct system_list *list, const char *path)
{
	struct resolved target;
	if (resolve_path(list->pool, path, &target) == 0 &&
	    (plan_is_system_path(target.path) || system_list_find(list, target.path)))
		system_list_add(list, path, SYSTEM_LINKS);
}

static void add_each(struct system_list *list, const char *const *patterns, size_t count,
		     system_add_fn *add)
{
	for (size_t i = 0; i < count; i++)
		system_list_add_matching(list, patterns[i], add);
}

void system_list_choose(struct system_list *list, bool with_usr)
{
	add_what_all_sandboxes_show(list);
	system_list_add_matching(list, "/var/lib/dpkg/info/*.list", add_shipped_folders);
	add_unedited_conffiles(list);
	add_each(list, WHOLE, COUNT_OF(WHOLE), system_list_add_tree);
	add_each(list, EMPTIED, COUNT_OF(EMPTIED), add_emptied);
	add_each(list, VETTED, COUNT_OF(VETTED), add_vetted);
	add_each(list, APT_SOURCES, COUNT_OF(APT_SOURCES), add_sources);
	system_list_add_matching(list, "/var/lib/apt/lists/*", add_package_list);
	add_accounts(list);
	for (size_t i = 0; i < list->count; i++) {
		const char *folder = list->entries[i].path;
		if (S_ISDIR(list->entries[i].st.st_mode) && path_within(folder, "/etc"))
			system_list_add_matching(list, path_join(list->pool, folder, "*"),
						 add_switch);
	}

	for (size_t i = 0; i < COUNT_OF(PROGRAM_FOLDERS); i++)
		system_list_add_tree(list, PROGRAM_FOLDERS[i]);
	if (with_usr)
		system_list_add_tree(list, "/usr");
	for (size_t i = 0; i < COUNT_OF(SKELETON); i++)
		system_list_make(list, SKELETON[i].path, S_IFDIR | SKELETON[i].mode, 0, NULL);
}
