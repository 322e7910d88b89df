#include "plan/inherit/source.h"

#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "workspace/blank.h"
#include "workspace/rules.h"
#include "workspace/secrets.h"

#define FOLDER_DEPTH_MAX 16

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
	    path_holder(source->path, &plan->draft->hidden) || plan_is_kernel_path(source->path) ||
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

void inherit_cover_tokens(struct plan *plan, const char *path, struct origin origin)
{
	AUTO_TEXT struct text text = { 0 }, rest = { 0 };
	int status = read_exact(AT_FDCWD, path, SECRETS_FILE_BYTES_MAX, &text);
	if (pool_note(&plan->pool, status, path) < 0 || strlen(text_string(&text)) != text.size)
		return;
	if (secrets_recognize(text_string(&text))) {
		plan_add_guard(plan, (struct guard){ STEP_BLANK, path, origin });
	} else if (blank_text(text_string(&text), text.size, &rest)) {
		plan_add_guard(plan, (struct guard){ STEP_BLANK, path, origin,
						     pool_text(&plan->pool, &rest) });
		plan_notice(plan, "%s is shown without its tokens. To show it whole: --read %s",
			    path, path);
	}
}

/* What the command can write is the survey's business. */
static void hide_secrets(struct plan *plan, const char *folder, int depth)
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
		if (is_folder && depth < FOLDER_DEPTH_MAX && !same(name, ".git"))
			hide_secrets(plan, path, depth + 1);
		else if (!is_file || (rules_secret(path + 1).traits & (RULE_SECRET | RULE_TOKENS)))
			plan_add_guard(
				plan, (struct guard){ is_file || is_folder ? STEP_BLANK : STEP_DENY,
						      path, .origin = FROM_INHERIT });
		else
			inherit_cover_tokens(plan, path, FROM_INHERIT);
	}
	pool_note(&plan->pool, dir.error, folder);
}

void inherit_share(struct plan *plan, const struct resolved *source, const char *dest)
{
	plan_add_share(plan, source,
		       (struct step){ .path = dest, .origin = FROM_INHERIT, .as_owner = true });
	if (S_ISDIR(source->st.st_mode))
		hide_secrets(plan, source->path, 0);
	else if (!path_holder(source->path, &plan->writable))
		inherit_cover_tokens(plan, source->path, FROM_INHERIT);
}
