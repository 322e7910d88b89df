/*
 * The toolchains on PATH, read-only. A folder of programs is shared, and so are listed subfolders
 * of the installation that it belongs to. The installation's own folder never is: credentials lie
 * there.
 */
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/expand.h"
#include "plan/inherit/source.h"
#include "plan/parts.h"
#include "rootfs/system.h"
#include "workspace/rules.h"

#define PATH_ENTRIES_MAX 256

struct manager {
	const char *folder;   /* beneath the home folder */
	const char *variable; /* that moves it elsewhere */
	const char *parts;    /* names parted by spaces */
	bool always; /* reached through programs that lie elsewhere, so PATH doesn't tell */
	const char *prefixes; /* a pattern for its installations that have settings of their own */
};

#define SHIM_PARTS "bin libexec shims versions plugins version "

static const struct manager MANAGERS[] = {
	{ ".pyenv", "PYENV_ROOT", SHIM_PARTS "pyenv.d", false, "versions/*" },
	{ ".rbenv", "RBENV_ROOT", SHIM_PARTS "rbenv.d", false },
	{ ".nodenv", "NODENV_ROOT", SHIM_PARTS "nodenv.d", false, "versions/*" },
	{ ".cargo", "CARGO_HOME", "bin registry", false },
	{ ".rustup", "RUSTUP_HOME", "toolchains settings.toml", true },
	{ ".local/share/uv", NULL, "python", true },
	{ ".local/share/mise", "MISE_DATA_DIR", "shims installs", false, "installs/*/*" },
	{ ".asdf", "ASDF_DATA_DIR", "bin lib libexec shims installs plugins ../.tool-versions",
	  false, "installs/*/*" },
	{ ".volta", "VOLTA_HOME", "bin tools", false, "tools/image/node/*" },
};

/* Beside the bin folder of an installation: those that have `marker`, or all. */
static const struct {
	const char *marker;
	const char *parts;
} INSTALLATIONS[] = {
	{ NULL, "bin lib lib64 libexec include share pyvenv.cfg" },
	{ "conda-meta", "condabin ssl/cacert.pem ssl/openssl.cnf x86_64-conda-linux-gnu "
			"aarch64-conda-linux-gnu" },
	{ "pkg/tool", "pkg src go.env VERSION" },
	{ "lib/modules", "conf jmods release" },
	{ "bin/m2.conf", "boot conf/logging" },
	{ "Cellar", "Cellar opt" },
};

static const char *const STANDARD_FOLDERS[] = { "/usr/bin", "/usr/sbin", "/bin", "/sbin", NULL };

/* Beneath the home folder. These are no toolchains, even on PATH. */
static const char *const PRIVATE_FOLDERS[] = {
	".local", ".local/share", ".local/state", ".config", ".cache", ".docker", NULL,
};

/* Nor is anything within these. */
static const char *const KEY_FOLDERS[] = { ".ssh", ".gnupg", ".aws", ".kube", ".password-store" };

struct survey {
	struct plan *plan;
	const char *manager_roots[COUNT_OF(MANAGERS)];
	bool has_manager[COUNT_OF(MANAGERS)];
	struct strings suspect; /* folders where a command could have planted links */
	struct strings seen;
	struct strings installations;
};

static void add_installation(struct survey *survey, const char *prefix);

static bool is_too_broad(const struct survey *survey, const char *path)
{
	const char *home = survey->plan->host.real_home, *below = path_below(path, home);
	for (size_t i = 0; below && i < COUNT_OF(KEY_FOLDERS); i++)
		if (path_within(below, KEY_FOLDERS[i]))
			return true;

	/* A whole project would come with its .env files. */
	if (!survey->plan->workspace && strings_have(&survey->suspect, path))
		return true;
	for (size_t i = 0; i < COUNT_OF(MANAGERS); i++)
		if (path_within(survey->manager_roots[i], path))
			return true;
	return path_within(home, path) || (below && listed(PRIVATE_FOLDERS, below)) ||
	       listed((const char *const[]){ "/tmp", "/var", "/var/tmp", "/run", "/etc", NULL },
		      path) ||
	       path_within(path, "/proc") || path_within(path, "/dev") || path_within(path, "/sys");
}

/* Resolves a path, unless the command could have changed where it leads. */
static bool find(const struct survey *survey, const char *folder, const char *path,
		 struct resolved *found)
{
	struct plan *plan = survey->plan;
	return resolve_from(&plan->pool, folder, path, found) == 0 &&
	       !resolved_link_in(found, &survey->suspect) &&
	       !resolved_link_in(found, &plan->draft->hidden) &&
	       !path_holder(found->path, &plan->writable) && !is_too_broad(survey, found->path) &&
	       (S_ISDIR(found->st.st_mode) || S_ISREG(found->st.st_mode));
}

static bool is_shared_anyway(const struct survey *survey, const char *path)
{
	return plan_is_system_path(path) && !path_within(path, survey->plan->host.real_home);
}

static void share(struct survey *survey, const struct resolved *found)
{
	struct plan *plan = survey->plan;
	if (is_shared_anyway(survey, found->path) || path_holder(found->path, &survey->seen)) {
		plan_add_links(plan, found, FROM_TOOLCHAIN);
		return;
	}
	strings_add(&plan->pool, &survey->seen, found->path);
	plan_add_share(plan, found,
		       (struct step){ .origin = FROM_TOOLCHAIN,
				      .as_owner = path_within(found->path, plan->host.real_home) });
}

/* A part that is a link must lead to somewhere within `bounds`. */
static void share_parts(struct survey *survey, const char *folder, const char *parts,
			const char *bounds)
{
	struct pool *pool = &survey->plan->pool;
	for (size_t size; *(parts += strspn(parts, " ")); parts += size) {
		size = strcspn(parts, " ");
		struct resolved found;
		if (find(survey, folder, pool_copy(pool, parts, size), &found) &&
		    (path_within(found.path, bounds) || is_shared_anyway(survey, found.path)))
			share(survey, &found);
	}
}

/* For an installation that is shared whole. `npm config set -g` and `pip config --site` write
 * these. */
static void cover_settings(struct survey *survey, const char *prefix)
{
	static const char *const NAMES[] = { "etc/npmrc", "pip.conf" };
	struct resolved file;
	for (size_t i = 0; i < COUNT_OF(NAMES); i++)
		if (find(survey, prefix, NAMES[i], &file) && S_ISREG(file.st.st_mode))
			inherit_cover_settings(survey->plan, file.path,
					       FROM("its tokens are blanked"));
}

static void add_manager(struct survey *survey, size_t index)
{
	struct pool *pool = &survey->plan->pool;
	const char *root = survey->manager_roots[index];
	if (!strings_add_new(pool, &survey->installations, root))
		return;
	share_parts(survey, root, MANAGERS[index].parts, "/");

	struct strings prefixes = { 0 };
	struct resolved prefix;
	if (MANAGERS[index].prefixes)
		expand_pattern(pool, root, MANAGERS[index].prefixes, &prefixes,
			       &(struct error){ 0 });
	for (size_t i = 0; i < prefixes.count; i++)
		if (find(survey, "/", prefixes.items[i], &prefix))
			cover_settings(survey, prefix.path);
}

/* Shares what the programs in `folder` need around them. */
static void add_surroundings(struct survey *survey, const char *folder)
{
	for (size_t i = 0; i < COUNT_OF(MANAGERS); i++) {
		if (survey->has_manager[i] && path_within(folder, survey->manager_roots[i])) {
			add_manager(survey, i);
			return;
		}
	}
	if (listed((const char *const[]){ "bin", "sbin", "condabin", NULL }, path_name(folder)))
		add_installation(survey, path_parent(&survey->plan->pool, folder));
}

/* Shares the program that a link names, and the installation that it is part of. */
static void add_linked_program(struct survey *survey, const char *folder, const char *link)
{
	struct pool *pool = &survey->plan->pool;
	struct resolved program, package;
	if (!find(survey, folder, link, &program) || !S_ISREG(program.st.st_mode) ||
	    !(program.st.st_mode & S_IXUSR))
		return;

	if (!is_shared_anyway(survey, program.path)) {
		const char *modules = strstr(program.path, "/node_modules/");
		size_t size =
			modules ? (size_t)(modules - program.path) + strlen("/node_modules") : 0;
		const char *top = pool_copy(pool, program.path, size);
		if (!modules)
			add_surroundings(survey, path_parent(pool, program.path));
		else if (!path_holder(top, &survey->seen) && find(survey, "/", top, &package))
			share(survey, &package);
	}
	share(survey, &program);
}

static void add_installation(struct survey *survey, const char *prefix)
{
	struct plan *plan = survey->plan;
	if (path_within(plan->host.real_home, prefix) ||
	    !strings_add_new(&plan->pool, &survey->installations, prefix))
		return;
	if (is_shared_anyway(survey, prefix))
		return cover_settings(survey, prefix);

	/* ~/.local is everyone's; its lib folder is where pip and npm put a user's packages. */
	if (is_too_broad(survey, prefix)) {
		if (same(path_name(prefix), ".local"))
			share_parts(survey, prefix, "lib", prefix);
		return;
	}
	for (size_t i = 0; i < COUNT_OF(INSTALLATIONS); i++)
		if (!INSTALLATIONS[i].marker ||
		    gitrepo_has(&plan->pool, prefix, INSTALLATIONS[i].marker))
			share_parts(survey, prefix, INSTALLATIONS[i].parts, prefix);

	/* A virtual environment borrows its interpreter from another installation. */
	if (gitrepo_has(&plan->pool, prefix, "pyvenv.cfg"))
		add_linked_program(survey, prefix, "bin/python");
}

/* People keep a script's .env beside it. */
static void hide_if_secret(struct plan *plan, const char *folder, const char *name)
{
	const char *path = path_join(&plan->pool, folder, name);
	struct rule_match rule = rules_secret(path + 1);
	if ((rule.traits & RULE_SECRET) && access(path, X_OK) < 0)
		plan_add_guard(plan, (struct guard){ STEP_BLANK, path, FROM(rule.what) });
}

static void look_at_programs(struct survey *survey, const char *folder)
{
	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, folder);
	for (const char *name; (name = dir_next(&dir));) {
		char target[PATH_MAX];
		ssize_t size =
			dir.type == DT_LNK ? readlinkat(dir.fd, name, target, sizeof(target)) : 0;
		if (size > 0 && memchr(target, '/', (size_t)size))
			add_linked_program(survey, folder, name);
		else if (dir.type == DT_REG && strchr(name, '.'))
			hide_if_secret(survey->plan, folder, name);
	}
}

/* WSL puts dozens of Windows folders on PATH. Their programs can't run in a sandbox. */
static bool is_windows_drive(const char *entry)
{
	const char *drive = after_prefix(entry, "/mnt/");
	return drive && drive[0] && drive[1] == '/';
}

static void add_path_entry(struct survey *survey, const char *entry)
{
	struct resolved folder;
	if (entry[0] != '/' || listed(STANDARD_FOLDERS, entry) || is_windows_drive(entry) ||
	    !find(survey, "/", entry, &folder) || !S_ISDIR(folder.st.st_mode))
		return;

	add_surroundings(survey, folder.path);
	share(survey, &folder);

	/* The distribution's own folders hold thousands of links, and those stay within them. */
	if (!is_shared_anyway(survey, folder.path) || path_within(folder.path, "/usr/local"))
		look_at_programs(survey, folder.path);
}

static void find_managers(struct survey *survey)
{
	struct plan *plan = survey->plan;
	for (size_t i = 0; i < COUNT_OF(MANAGERS); i++) {
		const char *moved = MANAGERS[i].variable ? getenv(MANAGERS[i].variable) : NULL;
		struct resolved root;
		int status =
			resolve_from(&plan->pool, plan->host.real_home,
				     moved && moved[0] == '/' ? moved : MANAGERS[i].folder, &root);
		survey->manager_roots[i] = root.path;
		survey->has_manager[i] = status == 0 && !resolved_link_in(&root, &survey->suspect);
		if (survey->has_manager[i])
			plan_add_links(plan, &root, FROM_TOOLCHAIN);
	}
}

/* `folders` are parted by colons. Only a folder that is named for its job is taken to be one. */
static void add_terminfo(struct survey *survey, const char *folders)
{
	struct plan *plan = survey->plan;
	for (size_t size; folders && *(folders += strspn(folders, ":")); folders += size) {
		size = strcspn(folders, ":");
		struct resolved found;
		if (find(survey, plan->host.real_home, pool_copy(&plan->pool, folders, size),
			 &found) &&
		    strstr(found.path, "terminfo"))
			share(survey, &found);
	}
}

/* NixOS has its locales and its loader's libraries behind links that lie outside the store. */
static void add_links_to_system(struct survey *survey, const char *path)
{
	struct resolved found;
	if (path && path[0] == '/' && find(survey, "/", path, &found) &&
	    is_shared_anyway(survey, found.path))
		share(survey, &found);
}

void plan_toolchains(struct plan *plan)
{
	struct survey survey = { .plan = plan, .suspect = plan_suspect_folders(&plan->pool, plan) };
	find_managers(&survey);
	for (size_t i = 0; i < COUNT_OF(MANAGERS); i++)
		if (MANAGERS[i].always && survey.has_manager[i])
			add_manager(&survey, i);

	struct strings entries = { 0 };
	const char *path = getenv("PATH");
	for (size_t size; path && *(path += strspn(path, ":")); path += size) {
		size = strcspn(path, ":");
		const char *entry = pool_copy(&plan->pool, path, size);
		if (entries.count < PATH_ENTRIES_MAX &&
		    strings_add_new(&plan->pool, &entries, entry))
			add_path_entry(&survey, entry);
	}

	const char *java = getenv("JAVA_HOME");
	if (java && java[0] == '/')
		add_path_entry(&survey, path_join(&plan->pool, java, "bin"));

	add_terminfo(&survey, ".terminfo");
	add_terminfo(&survey, getenv("TERMINFO"));
	add_terminfo(&survey, getenv("TERMINFO_DIRS"));
	if (getenv("TERM"))
		add_terminfo(&survey,
			     pool_printf(&plan->pool, "/etc/terminfo/%.1s", getenv("TERM")));
	add_links_to_system(&survey, getenv("LOCALE_ARCHIVE"));
	add_links_to_system(&survey, getenv("NIX_LD"));
	add_links_to_system(&survey, getenv("NIX_LD_LIBRARY_PATH"));
}
