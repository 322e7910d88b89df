#include "plan/inherit/source.h"

#include <ctype.h>
#include <fnmatch.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "plan/left_out.h"
#include "plan/parts.h"
#include "workspace/blank.h"
#include "workspace/rules.h"
#include "workspace/secrets.h"

#define FOLDER_DEPTH_MAX 16
#define COVER_BYTES_MAX MIB

/* Patterns for names. */
#define SETTINGS_NAMES                                                                             \
	"*.@(json|jsonc|json5|toml|yaml|yml|ini|conf|cfg|config|xml|properties)?(.bak*|.backup*|.old|.orig|~)"
#define SCRIPT_NAMES "*.@(sh|bash|zsh|py|js|mjs|cjs|ts|rb|pl)"
#define KEY_STORES "@(*.key|*.gpg|*.kdbx|*.keyring|*.jks|private-keys*)"
#define RECORDS                                                                                    \
	"@(*history|history.@(json|txt)|*.jsonl|*.log|*.db?(-*)|*.sqlite*|log?(s)|debug|projects|session*(s|-env)|*snapshots|todos|plans|backups|*cache|tmp)"

static bool is_like(const char *pattern, const char *name)
{
	return fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}

/*
 * A link on the path itself is the user's. One that lies where that leads, as among dotfiles, may
 * be the work of any earlier sandbox, so it must stay in its own folder.
 */
static const char *find_doubtful_link(struct plan *plan, const char *path,
				      const struct resolved *source)
{
	for (size_t i = 0; i < source->links.count; i++) {
		const char *link = source->links.items[i], *folder = path_parent(&plan->pool, link);
		if (!path_within(path, link) && !path_within(source->path, folder) &&
		    access(folder, W_OK) == 0)
			return link;
	}
	struct strings suspects = source->links.count > 0 ? plan_suspect_folders(&plan->pool, plan)
							  : (struct strings){ 0 };
	return resolved_link_in(source, &suspects);
}

bool inherit_find(struct plan *plan, const char *path, struct resolved *source)
{
	if (resolve_path(&plan->pool, path, source) < 0 ||
	    !(S_ISREG(source->st.st_mode) || S_ISDIR(source->st.st_mode)) ||
	    plan_is_hidden(plan, source) || plan_is_kernel_path(source->path) ||
	    (rules_secret(source->path + 1).traits & RULE_SECRET))
		return false;
	const char *link = find_doubtful_link(plan, path, source);
	bool holds_home = path_within(plan->host.real_home, source->path);
	if (link)
		plan_notice(
			plan,
			"%s is left out: a sandbox could have made the link %s. If it is yours: --inherit %s:%s",
			path, link, source->path, path);
	else if (holds_home)
		plan_notice(plan, "%s is left out: it holds your home folder", path);
	return !link && !holds_home;
}

/* A name with no ending, as "config" or ".npmrc", is that of settings too; README is not. */
static bool is_settings(const char *path, const char *text)
{
	const char *name = path_name(path);
	return is_like(SETTINGS_NAMES, name) || (rules_secret(path + 1).traits & RULE_TOKENS) ||
	       (!strchr(name + 1, '.') && !isupper((unsigned char)name[0]) &&
		!after_prefix(text, "#!") && access(path, X_OK) < 0);
}

/* A key, a store of logins, or one word in a file such as "token". */
static bool is_all_secret(const char *path, const char *text)
{
	const char *name = path_name(path), *rest = text + strcspn(text, " \t\r\n");
	return secrets_recognize(text) ||
	       (is_like("*@(credential|secret)*", name) && is_settings(path, text)) ||
	       (blank_is_secret_name(name) && !rest[strspn(rest, " \t\r\n")]);
}

bool inherit_blank(const char *path, const char *text, struct text *out)
{
	return is_all_secret(path, text) ||
	       (is_settings(path, text) ? blank_settings : blank_text)(text, strlen(text), out);
}

static bool blank_script(const char *path, const char *text, struct text *out)
{
	(void)path;
	return secrets_recognize(text) || blank_text(text, strlen(text), out);
}

/* Returns whether a part of it is shown, and no more. */
static bool cover(struct plan *plan, const char *path, struct origin origin,
		  bool (*blank)(const char *path, const char *text, struct text *out))
{
	AUTO_TEXT struct text text = { 0 }, rest = { 0 };
	bool is_named = blank == inherit_blank && is_like(SETTINGS_NAMES, path_name(path));
	int status = read_exact(AT_FDCWD, path, is_named ? COVER_BYTES_MAX : SECRETS_FILE_BYTES_MAX,
				&text);
	bool is_text = pool_note(&plan->pool, status, path) == 0 &&
		       strlen(text_string(&text)) == text.size;
	if (is_text ? !blank(path, text_string(&text), &rest) : !is_named)
		return false;
	const char *shown = rest.size > 0 ? pool_text(&plan->pool, &rest) : NULL;
	plan_add_guard(plan, (struct guard){ STEP_BLANK, path, origin, shown });
	if (shown)
		left_out_lines(plan, path, text_string(&text), shown);
	return shown;
}

static void notice_cover(struct plan *plan, const char *path)
{
	plan_notice(plan, "%s is shown without its tokens. To show it whole: --read %s", path,
		    path);
}

void inherit_cover_tokens(struct plan *plan, const char *path, struct origin origin)
{
	if (cover(plan, path, origin, blank_script))
		notice_cover(plan, path);
}

bool inherit_cover_settings(struct plan *plan, const char *path, struct origin origin)
{
	return cover(plan, path, origin, inherit_blank);
}

static void cover_file(struct plan *plan, const char *path)
{
	if (is_like(KEY_STORES, path_name(path)))
		plan_add_guard(plan, (struct guard){ STEP_BLANK, path, .origin = FROM_INHERIT });
	else if (inherit_cover_settings(plan, path, FROM_INHERIT))
		notice_cover(plan, path);
}

bool inherit_is_record(const char *folder, const char *name)
{
	return (path_name(folder)[0] == '.' ||
		fnmatch("*/@(.config|.local/share|.local/state)/!(*/*)", folder, FNM_EXTMATCH) ==
			0) &&
	       is_like(RECORDS, name);
}

/* What the command can write is the survey's business. `dest` is where the top is shown. */
static void hide_secrets(struct plan *plan, const char *folder, const char *dest, int depth)
{
	if (path_holder(folder, &plan->writable))
		return;
	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, folder);
	for (const char *name; (name = dir_next(&dir));) {
		const char *path = path_join(&plan->pool, folder, name);
		bool is_file = dir.type == DT_REG, is_folder = dir.type == DT_DIR;
		if (dir.type == DT_LNK || rules_holds_packages(name))
			continue;
		bool stays_out = same(name, ".git") || is_like(KEY_STORES, name) ||
				 (depth == 0 && (inherit_is_record(folder, name) ||
						 inherit_is_record(dest, name)));
		if (is_folder && depth < FOLDER_DEPTH_MAX && !stays_out)
			hide_secrets(plan, path, dest, depth + 1);
		else if (!is_file || stays_out ||
			 (rules_secret(path + 1).traits & (RULE_SECRET | RULE_TOKENS)))
			plan_add_guard(
				plan, (struct guard){ is_file || is_folder ? STEP_BLANK : STEP_DENY,
						      path, .origin = FROM_INHERIT });
		else
			cover_file(plan, path);
	}
	pool_note(&plan->pool, dir.error, folder);
}

void inherit_share(struct plan *plan, const struct resolved *source, const char *dest)
{
	plan_add_share(plan, source,
		       (struct step){ .path = dest, .origin = FROM_INHERIT, .as_owner = true });
	if (S_ISDIR(source->st.st_mode))
		hide_secrets(plan, source->path, dest ?: source->path, 0);
	else if (!path_holder(source->path, &plan->writable))
		cover_file(plan, source->path);
}

/* What a shell line reads with "." or "source" is mostly a file of tokens. */
static void share_program(struct plan *plan, const char *path, bool is_sourced)
{
	struct resolved file;
	const struct step *there = layout_step_at(&plan->layout, path);
	enum step_kind kind = there->kind;
	if (kind == STEP_SHARE || kind == STEP_FILE || is_sourced ||
	    !inherit_find(plan, path, &file) || !S_ISREG(file.st.st_mode) ||
	    !((file.st.st_mode & S_IXUSR) || is_like(SCRIPT_NAMES, path_name(file.path))))
		return;
	if (kind != STEP_KEPT && plan_is_shared(plan, file.path))
		plan_add_links(plan, &file, FROM_INHERIT);
	else
		inherit_share(plan, &file, kind == STEP_KEPT ? path : NULL);
}

void inherit_share_programs(struct plan *plan, const char *command)
{
	struct pool *pool = &plan->pool;
	AUTO_TEXT struct text bare = { 0 };
	text_put_replacing(&bare, command, "\"", "", SIZE_MAX);
	char *rest = (char *)pool_text(pool, &bare);
	for (const char *word, *last = "";
	     !pool->failed && (word = strsep(&rest, " \t\n';|&()"));) {
		const char *below = after_prefix(word, "~/") ?: after_prefix(word, "$HOME/") ?: after_prefix(word, "${HOME}/");
		const char *path =
			path_clean(pool, below ? path_join(pool, plan->host.real_home, below)
					 : word[0] == '/' ? word
							  : "/");
		if (path_within(path, plan->host.real_home))
			share_program(plan, path, same(last, ".") || same(last, "source"));
		last = word[0] ? word : last;
	}
}
