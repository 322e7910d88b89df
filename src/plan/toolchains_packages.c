/*
 * Package managers' settings and caches. Settings come as copies without their logins, and caches
 * beneath a private layer. Each shows at its usual place, wherever a variable has moved the host's.
 * An earlier command may have been granted one of these folders, so a link there is distrusted.
 */
#include <ctype.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/expand.h"
#include "base/fd.h"
#include "init/nodes.h"
#include "plan/kept_layers.h"
#include "plan/left_out.h"
#include "plan/parts.h"
#include "plan/toolchains_filter.h"
#include "policy/passed.h"
#include "policy/registries/syntax.h"
#include "rootfs/steps.h"
#include "rootfs/system.h"
#include "rootfs/system_copy/settings.h"
#include "workspace/blank.h"

#define PNPM_STORE ".local/share/pnpm/store"
#define PNPM_SETTINGS ".config/pnpm/rc"
#define VARIABLE_BYTES_MAX 32

/*
 * Keys that are left out: logins, and what names a proxy or a path that the sandbox lacks. Even an
 * empty login would take the place of one that is lent.
 */
#define NPM_KEYS                                                                                     \
	"//* _auth* _password *:_auth* key cert cafile proxy *-proxy cache *cache-dir cache-folder " \
	"store-dir globalconfig"
#define YARN_KEYS "npmAuth* http*Proxy http*FilePath caFilePath cacheFolder globalFolder"
#define PIP_KEYS "proxy cert client?cert cache?dir keyring?provider log"
#define UV_KEYS "*-proxy cache-dir keyring-provider"
#define CARGO_KEYS "token *.token secret-key proxy http.proxy *cainfo *target-dir *build-dir"
#define GO_KEYS "GOAUTH GOPATH GOBIN GO*CACHE* GOTMPDIR"
#define MAVEN_KEYS "servers proxies properties localRepository"
#define GRADLE_KEYS "org.gradle.project.* org.gradle.java.home +org.gradle.* +kotlin.* +android.* *"

enum package_file_kind {
	SETTINGS,
	SCRIPTS, /* settings that can't be blanked, so one with a login stays outside */
	CACHE,
};

struct package_file {
	const char *name; /* in /etc, it may be a pattern */
	enum package_file_kind kind;
	const char *left_out; /* keys, as for toolchains_filter(); of a cache, patterns for paths */
	const char *variable; /* that moves it */
};

/* A cache is listed only for what was downloaded. Indexes of HTTP replies may hold the headers of
 * requests, and clones their remotes' logins. */
/* clang-format off */
static const struct folder {
	const char *path;     /* relative to the home folder */
	const char *variable; /* that moves it */
	struct package_file files[9];
} FOLDERS[] = {
	{ ".", NULL, {
		{ ".npmrc",                SETTINGS, NPM_KEYS, "npm_config_userconfig" },
		{ ".yarnrc",               SETTINGS, NPM_KEYS },
		{ ".yarnrc.yml",           SETTINGS, YARN_KEYS },
		{ ".bunfig.toml",          SETTINGS, "cafile dir" } } },
	{ ".config", "XDG_CONFIG_HOME", {
		{ "pnpm/rc",               SETTINGS, NPM_KEYS },
		{ "pnpm/config.yaml",      SETTINGS, "*Proxy proxy cafile storeDir cacheDir" },
		{ "pip/pip.conf",          SETTINGS, PIP_KEYS, "PIP_CONFIG_FILE" },
		{ "uv/uv.toml",            SETTINGS, UV_KEYS, "UV_CONFIG_FILE" },
		{ "go/env",                SETTINGS, GO_KEYS, "GOENV" } } },
	{ ".cache", "XDG_CACHE_HOME", {
		{ "pip/wheels",            CACHE },
		{ "uv",                    CACHE, "simple-v* flat-index-v* git-v*", "UV_CACHE_DIR" },
		{ "yarn",                  CACHE, "v*/.tmp", "YARN_CACHE_FOLDER" },
		{ "node/corepack",         CACHE, NULL, "COREPACK_HOME" },
		{ "ms-playwright",         CACHE, "mcp-* daemon", "PLAYWRIGHT_BROWSERS_PATH" },
		{ "puppeteer",             CACHE, NULL, "PUPPETEER_CACHE_DIR" },
		{ "Cypress",               CACHE, NULL, "CYPRESS_CACHE_FOLDER" },
		{ "composer/files",        CACHE } } },
	{ ".local/share", "XDG_DATA_HOME", {
		{ "pnpm/store",            CACHE } } },
	{ ".npm", "npm_config_cache", {
		{ "_cacache",              CACHE, "index-v* tmp" } } },
	{ ".yarn", NULL, {
		{ "berry/cache",           CACHE } } },
	{ ".pip", NULL, {
		{ "pip.conf",              SETTINGS, PIP_KEYS } } },
	{ ".cargo", "CARGO_HOME", {
		{ "config",                SETTINGS, CARGO_KEYS },
		{ "config.toml",           SETTINGS, CARGO_KEYS },
		{ "registry",              CACHE, "index/*/.git/FETCH_HEAD" } } },
	{ "go", "GOPATH", {
		{ "pkg/mod",               CACHE, "cache/vcs", "GOMODCACHE" } } },
	{ ".m2", NULL, {
		{ "settings.xml",          SETTINGS, MAVEN_KEYS },
		{ "repository",            CACHE },
		{ "wrapper",               CACHE } } },
	{ ".gradle", "GRADLE_USER_HOME", {
		{ "gradle.properties",     SETTINGS, GRADLE_KEYS },
		{ "caches/modules-2",      CACHE },
		{ "wrapper",               CACHE } } },
	{ "/etc", NULL, {
		{ "npmrc",                 SETTINGS, NPM_KEYS },
		{ "pip.conf",              SETTINGS, PIP_KEYS },
		{ "uv/uv.toml",            SETTINGS, UV_KEYS },
		{ "maven/settings.xml",    SETTINGS, MAVEN_KEYS },
		{ "chromium.d/*",          SCRIPTS } } },
};

static const char *const VARIABLES[] = {
	"NPM_CONFIG_REGISTRY", "npm_config_registry", "NPM_CONFIG_IGNORE_SCRIPTS",
	"npm_config_ignore_scripts", "YARN_NPM_REGISTRY_SERVER", "YARN_ENABLE_SCRIPTS",
	"COREPACK_NPM_REGISTRY", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_ONLY_BINARY",
	"UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_EXCLUDE_NEWER",
	"GOPROXY", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOSUMDB",
};
/* clang-format on */

struct search {
	struct plan *plan;
	struct strings suspect;
	const char *host, *inside; /* the folder in hand */
};

/* npm takes its variables in capitals too. */
static const char *moved_to(const char *variable)
{
	const char *path = variable ? getenv(variable) : NULL;
	if (!path && variable && after_prefix(variable, "npm_config_")) {
		char capitals[VARIABLE_BYTES_MAX] = { 0 };
		for (size_t i = 0; variable[i] && i < sizeof(capitals) - 1; i++)
			capitals[i] = (char)toupper((unsigned char)variable[i]);
		path = getenv(capitals);
	}
	return path && path[0] == '/' ? path : NULL;
}

/* What a command has put in a kept folder stays in sight. A mount point is empty. */
static bool has_its_own(struct plan *plan, const struct step *kept, const char *path)
{
	struct strings names = { 0 };
	const struct strings own = kept_layers_find(&plan->pool, plan, kept, path);
	for (size_t i = 0; i < own.count && names.count == 0; i++) {
		struct stat st;
		if (stat_exact(AT_FDCWD, own.items[i], &st) < 0)
			return false;
		if (!S_ISDIR(st.st_mode))
			return st.st_mode != NODES_POINT_MODE || st.st_size > 0;
		if (expand_pattern(&plan->pool, own.items[i], "*", &names, &(struct error){ 0 }) <
		    0)
			return true;
	}
	return names.count > 0;
}

/* Whatever an option says about a path, or about anything in it, decides. */
static bool is_free(struct plan *plan, enum package_file_kind kind, const char *path,
		    const char *source)
{
	const struct strings *hidden = &plan->draft->hidden;
	for (size_t i = 0; i < hidden->count; i++)
		if (path_within(hidden->items[i], source) || path_within(source, hidden->items[i]))
			return false;
	for (const struct step *step = plan->layout.steps;
	     step < plan->layout.steps + plan->layout.count; step++) {
		if (step->origin.kind != ORIGIN_TOOLCHAIN && path_within(step->path, path))
			return false;
		if (!path_within(path, step->path))
			continue;
		if (step->requested && (kind == CACHE || step->kind != STEP_KEPT))
			return false;
		if (step->kind == STEP_KEPT && has_its_own(plan, step, path))
			return false;
	}
	return true;
}

/* Dotfiles are often links, but to files that are named for them. */
static bool is_fair_link(struct search *search, const char *name, const char *target)
{
	const char *tool = strchr(name, '/')
				   ? pool_copy(&search->plan->pool, name, strcspn(name, "/"))
				   : path_name(search->inside) + 1;
	return same(search->inside, search->plan->host.real_home) || same(search->inside, "/etc") ||
	       plan_is_system_path(target) ||
	       (strstr(target, tool) && strstr(path_name(target), path_name(name)));
}

static void add_settings(struct search *search, const struct package_file *file, const char *name,
			 const struct resolved *found)
{
	struct plan *plan = search->plan;
	struct stat st;
	AUTO_TEXT struct text text = { 0 };
	const char *path = path_join(&plan->pool, search->inside, name);
	if (!is_free(plan, file->kind, path, found->path) ||
	    (plan_has_rootfs(plan) && path_within(path, "/etc") && plan_stack_mode(plan, path)))
		return;
	if (path_within(path, "/etc") &&
	    !((found->st.st_mode & S_IROTH) &&
	      resolve_finds(&plan->pool, path_parent(&plan->pool, found->path), &st) &&
	      (st.st_mode & S_IXOTH)))
		return;

	const char *problem = NULL;
	int status = 0;
	if (resolved_link_in(found, &search->suspect) ||
	    (found->links.count > 0 && !moved_to(file->variable) &&
	     !is_fair_link(search, name, found->path)))
		problem = "it is a link that a command could have made";
	else if ((status = read_exact(AT_FDCWD, found->path, SYNTAX_BYTES_MAX, &text)) < 0)
		problem = error_reason(status);
	else if (strlen(text_string(&text)) != text.size)
		problem = "it is not plain text";
	if (problem) {
		plan_notice(plan, "the settings in %s don't apply inside: %s", path, problem);
		return;
	}
	if (file->kind != SETTINGS && !system_text_vet(&plan->pool, text_string(&text)))
		return;
	const char *shown =
		toolchains_filter(&plan->pool, text_string(&text), file->left_out ?: "");
	plan_add_file(plan, path, shown, FROM_TOOL_SETTINGS);
	if (file->kind == SETTINGS && !ends_with(path, ".xml")) /* whose comments span lines */
		left_out_lines(plan, path, text_string(&text), shown);
}

static bool is_cache(struct search *search, const struct package_file *file,
		     const struct resolved *found)
{
	const struct plan *plan = search->plan;
	return S_ISDIR(found->st.st_mode) && !(found->st.st_mode & S_IWOTH) &&
	       (found->st.st_uid == geteuid() || path_within(found->path, plan->host.real_home)) &&
	       (found->links.count == 0 || moved_to(file->variable)) &&
	       !resolved_link_in(found, &search->suspect) &&
	       !path_holder(found->path, &search->suspect) && !plan_too_broad(plan, found->path);
}

static void add_cache(struct search *search, const struct package_file *file,
		      const struct resolved *found)
{
	struct plan *plan = search->plan;
	struct pool *pool = &plan->pool;
	const char *path = path_join(pool, search->inside, file->name);
	if (!policy_tier(plan->policy)->has_namespaces || !is_cache(search, file, found) ||
	    !is_free(plan, file->kind, path, found->path))
		return;

	struct strings omitted = { 0 };
	char *rest = file->left_out ? (char *)pool_string(pool, file->left_out) : NULL;
	for (const char *pattern; (pattern = strsep(&rest, " "));) {
		if (!expand_has_pattern(pattern))
			strings_add(pool, &omitted, path_join(pool, found->path, pattern));
		else if (expand_pattern(pool, found->path, pattern, &omitted,
					&(struct error){ 0 }) < 0)
			return;
	}
	for (size_t i = 0; i < omitted.count; i++)
		omitted.items[i] = path_below(omitted.items[i], found->path) ?: "";
	plan_add_share(plan, found,
		       (struct step){ .path = path,
				      .text = plan_digest(pool, &(struct strings){ &path, 1 }),
				      .origin = FROM_CACHE,
				      .as_owner = true,
				      .omitted = omitted.items });
}

static void add_file(struct search *search, const struct package_file *file, const char *name)
{
	struct resolved found;
	if (resolve_from(&search->plan->pool, search->host, moved_to(file->variable) ?: name,
			 &found) < 0 ||
	    plan_is_hidden(search->plan, &found))
		return;
	if (file->kind == CACHE)
		add_cache(search, file, &found);
	else if (S_ISREG(found.st.st_mode))
		add_settings(search, file, name, &found);
}

static void add_folder(struct search *search, const struct folder *folder)
{
	struct plan *plan = search->plan;
	struct pool *pool = &plan->pool;
	struct resolved host;
	bool is_there = resolve_from(pool, plan->host.real_home,
				     moved_to(folder->variable) ?: folder->path, &host) == 0;
	if (resolved_link_in(&host, &search->suspect) ||
	    resolved_link_in(&host, &plan->draft->hidden))
		return;
	search->host = host.path;
	search->inside =
		folder->variable && passed_unasked(folder->variable)
			? host.path
			: path_clean(pool, path_join(pool, plan->host.real_home, folder->path));
	for (const struct package_file *file = folder->files; file->name; file++) {
		struct strings matches = { 0 };
		if (expand_has_pattern(file->name))
			expand_pattern(pool, host.path, file->name, &matches, &(struct error){ 0 });
		else if (is_there || moved_to(file->variable))
			add_file(search, file, file->name);
		for (size_t i = 0; i < matches.count; i++)
			add_file(search, file, path_below(matches.items[i], host.path) ?: "");
	}
}

/* Unless it is told, pnpm passes over a store from which it can't make hard links. */
static void name_pnpm_store(struct plan *plan)
{
	struct pool *pool = &plan->pool;
	const char *store = path_join(pool, plan->host.real_home, PNPM_STORE);
	const char *path = path_join(pool, plan->host.real_home, PNPM_SETTINGS);
	if (!step_is_cache(layout_step_at(&plan->layout, store)))
		return;
	if (is_free(plan, SETTINGS, path, path))
		plan_add_file(plan, path, "", FROM_TOOL_SETTINGS);
	plan_extend_settings(plan, PNPM_SETTINGS, pool_printf(pool, "store-dir=%s\n", store));
	plan_set_variable(plan, "pnpm_config_store_dir", store);
}

void plan_extend_settings(struct plan *plan, const char *name, const char *lines)
{
	const char *path = path_join(&plan->pool, plan->host.real_home, name);
	for (struct step *step = plan->layout.steps; step < plan->layout.steps + plan->layout.count;
	     step++)
		if (step->origin.kind == ORIGIN_TOOL_SETTINGS && same(step->path, path))
			step->text = pool_printf(&plan->pool, "%s%s", step->text, lines);
}

void plan_package_files(struct plan *plan)
{
	struct search search = { plan, plan_suspect_folders(&plan->pool, plan) };
	for (size_t i = 0; i < COUNT_OF(FOLDERS); i++)
		add_folder(&search, &FOLDERS[i]);
	name_pnpm_store(plan);
}

void plan_package_variables(struct plan *plan)
{
	for (size_t i = 0; i < COUNT_OF(VARIABLES); i++) {
		const char *value = getenv(VARIABLES[i]);
		if (!value || plan_variable(plan, VARIABLES[i]))
			continue;
		AUTO_TEXT struct text rest = { 0 };
		blank_setting(&(struct blank_place){ VARIABLES[i] }, value, &rest);
		const char *shown = pool_text(&plan->pool, &rest);

		/* One that lost its login would beat the setting that has the lent one. */
		if (same(shown, value) || !plan->draft->registries)
			plan_set_variable(plan, VARIABLES[i], shown);
	}
}
