#include "workspace/covers.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/resolve.h"
#include "workspace/answers.h"
#include "workspace/blank.h"
#include "workspace/git/keys.h"
#include "workspace/git_files.h"
#include "workspace/rules.h"
#include "workspace/secrets.h"

/* Further host-run files are left to the watch, since each mount slows the start. */
#define PROTECTED_MAX 512

void covers_add(struct covers *covers, struct cover cover)
{
	struct cover *items = pool_grow(covers->pool, covers->items, covers->count, sizeof(cover));
	if (!items)
		return;
	cover.path = pool_string(covers->pool, cover.path);
	items[covers->count++] = cover;
	covers->items = items;
}

static bool is_live(const struct covers *covers, const char *path)
{
	return run_holder(&covers->workspace->run, RUN_WRITABLE, path) != NULL;
}

/* Loaders take an empty file in their stride, but git would commit a tracked one so. */
static void hide(struct covers *covers, const char *path, struct rule_match rule, bool is_tracked,
		 bool is_in_output)
{
	struct cover cover = { (rule.traits & RULE_DOTENV) && !is_tracked ? STEP_BLANK : STEP_DENY,
			       path, FROM(rule.what) };
	if (is_tracked)
		cover.notice = pool_printf(
			covers->pool,
			"%s differs from what git holds, so it is hidden, and git can't add or stash it. To share it: --read %s",
			path, path);
	else if (is_in_output)
		cover.notice = pool_printf(
			covers->pool,
			"%s is hidden, so a build can't remove its folder. If a build made it, delete it",
			path);
	covers_add(covers, cover);
}

static void blank_log(struct covers *covers, const char *path, const struct text *content)
{
	AUTO_TEXT struct text rest = { 0 };
	if (blank_urls(text_string(content), content->size, &rest))
		covers_add(covers,
			   (struct cover){ covers->has_copies ? STEP_REDIRECT : STEP_BLANK, path,
					   COVER_LOG_ORIGIN, pool_text(covers->pool, &rest) });
}

static void blank_git_config(struct covers *covers, const char *path, const struct text *content)
{
	struct gitconfig all = { 0 }, shown = { 0 };
	AUTO_TEXT struct text rest = { 0 };
	if (!covers->hides_git_config)
		return;
	gitconfig_parse(covers->pool, pool_text(covers->pool, content), content->size, &all,
			&(struct error){ 0 });
	gitkeys_show(covers->pool, &all, &shown);
	gitconfig_write(&shown, &rest);
	covers_add(covers, (struct cover){ STEP_BLANK, path, FROM("git config with credentials"),
					   pool_text(covers->pool, &rest) });
}

static void blank_tokens(struct covers *covers, const char *path, struct rule_match rule,
			 const struct text *content, bool is_tracked)
{
	AUTO_TEXT struct text rest = { 0 };
	bool has_tokens = blank_settings(text_string(content), content->size, &rest);
	struct cover cover = { STEP_BLANK, path, FROM(rule.what), pool_text(covers->pool, &rest) };
	if (covers->has_copies && !is_tracked && is_live(covers, path) &&
	    (rules_host_run(path + 1, false).traits & RULE_ANSWERS) &&
	    !run_holder(&covers->workspace->run, RUN_GRANTED, path)) {
		const char *saved =
			answers_load(&covers->workspace->survey.store, covers->pool, path, content);
		covers_add(covers, (struct cover){ STEP_REDIRECT, path, FROM_ANSWERS,
						   saved ?: cover.text });
	} else if (strlen(text_string(content)) != content->size) {
		/* It may be in UTF-16, in which no token would be found. */
		hide(covers, path, (struct rule_match){ RULE_SECRET, "a file for tokens" },
		     is_tracked, false);
	} else if (has_tokens) {
		if (is_tracked)
			cover.notice = pool_printf(
				covers->pool,
				"%s differs from what git holds, and its tokens are blanked. Git can't replace it, and would commit it so. To share it: --read %s",
				path, path);
		covers_add(covers, cover);
	}
}

static bool lies_in_output(const struct folder *folder)
{
	while (folder_has(folder, ENTRY_IGNORED) && !rules_holds_output(folder->name))
		folder = folder->parent;
	return folder_has(folder, ENTRY_IGNORED);
}

/* `rule` is that of the name under which tools read the file, which may be a link's. */
static void cover_file(struct covers *covers, const struct folder *folder, const char *name,
		       struct rule_match rule)
{
	const struct file_path path = folder_path(folder, name);
	AUTO_TEXT struct text content = { 0 };
	int status =
		pool_note(covers->pool, survey_read(folder, name, SURVEY_READ_BYTES_MAX, &content),
			  path.text);
	enum tracking tracking =
		tracked_find(&covers->tracked, folder, path.text, status == 0 ? &content : NULL);
	if (status == -ENOENT || tracking == TRACKED_AND_SAME)
		return;

	const struct folder *git = folder_git(folder);
	enum git_file role =
		git ? git_file_role(path_below(path.text, git->path), false) : GIT_FILE_OTHER;
	const struct file *file = folder_file(folder, name);
	bool is_gits = !rule.traits && !(file && (file->entry.flags & ENTRY_SECRET));
	if (status == 0 && is_gits && role == GIT_FILE_LOG) {
		blank_log(covers, path.text, &content);
	} else if (is_gits && role == GIT_FILE_CONFIG) {
		blank_git_config(covers, path.text, &content);
	} else if (status == 0 && (rule.traits & RULE_TOKENS)) {
		blank_tokens(covers, path.text, rule, &content, tracking == TRACKED);
	} else if (status < 0 || content.size > 0 ||
		   ((rule.traits & RULE_DOTENV) && tracking == UNTRACKED)) {
		if (!rule.what && status == 0)
			rule.what = role == GIT_FILE_BACKUP
					    ? "a copy of git config"
					    : secrets_recognize(text_string(&content));
		rule.what = rule.what ?: "it can't be checked for secrets";
		hide(covers, path.text, rule, tracking == TRACKED, lies_in_output(folder));
	}
}

/* What lies outside the project is not in view, or has been granted. */
static void cover_target(struct covers *covers, const struct folder *folder, const char *name,
			 struct rule_match rule)
{
	const struct manifest *manifest = &covers->workspace->survey.manifest;
	struct resolved route;
	if (resolve_from(covers->pool, folder->path, name, &route) < 0 ||
	    !S_ISREG(route.st.st_mode))
		return;
	const struct folder *holder =
		manifest_folder(manifest, path_parent(covers->pool, route.path));
	const struct file *target = folder_file(holder, path_name(route.path));
	if (!holder || !(holder->root->flags & ROOT_PROJECT) ||
	    (target && (target->entry.flags & ENTRY_OWN)) || rules_is_sample(path_name(route.path)))
		return;
	size_t count = covers->count;
	cover_file(covers, holder, path_name(route.path), rule);
	for (size_t i = 0; covers->count > count && i < route.links.count; i++)
		covers_add(covers,
			   (struct cover){ STEP_PIN, route.links.items[i], FROM(rule.what) });
}

void covers_add_secret(struct covers *covers, const struct folder *folder, const struct file *file)
{
	if (!(file->entry.flags & (ENTRY_SECRET | ENTRY_TOKENS)) || (file->entry.flags & ENTRY_OWN))
		return;
	struct rule_match rule = rules_secret(folder_path(folder, file->name).text);
	if (S_ISLNK(file->entry.mode))
		cover_target(covers, folder, file->name, rule);
	else
		cover_file(covers, folder, file->name, rule);
}

static void hide_other_names(struct covers *covers, const struct file *secret)
{
	FOR_EACH_FOLDER (folder, &covers->workspace->survey.manifest)
		FOR_EACH_FILE (file, folder)
			if (file != secret && entry_is_same(&file->entry, &secret->entry) &&
			    !(file->entry.flags & (ENTRY_SECRET | ENTRY_TOKENS)))
				covers_add(covers,
					   (struct cover){ STEP_DENY,
							   folder_path(folder, file->name).text,
							   FROM("a hard link to a secret") });
}

/* Of the wrong type, as a rule, so that no connection is made. */
static bool is_listened_on(const struct folder *folder, const char *name)
{
	AUTO_CLOSE int folder_fd = survey_open_folder(folder, O_PATH);
	AUTO_CLOSE int node_fd = open_exact(folder_fd, name, O_PATH);
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = { AF_UNIX };
	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d", node_fd);
	return node_fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0 ||
	       errno != ECONNREFUSED;
}

static bool is_host_run(const struct covers *covers, const struct folder *folder)
{
	return folder->parent &&
	       (rules_host_run(folder->below, false).traits ||
		path_holder(folder->path, &covers->workspace->survey.manifest.named));
}

static bool can_protect_whole(struct covers *covers, const struct folder *folder)
{
	return !(rules_host_run(folder->below, false).traits & (RULE_HAS_OPEN | RULE_GENERATED)) &&
	       tracked_find(&covers->tracked, folder->parent, folder->path, NULL) == UNTRACKED;
}

/* Returns whether it has added a cover. A mount would keep a build from removing its own folder. */
static bool protect(struct covers *covers, const struct folder *folder, const struct file *file)
{
	const struct file_path path = folder_path(folder, file->name);
	struct rule_match rule = rules_host_run(path_below(path.text, folder->root->top->path),
						S_ISLNK(file->entry.mode));
	const struct folder *top = NULL, *anchor = folder;
	for (; is_host_run(covers, anchor); anchor = anchor->parent)
		top = anchor;
	const struct cover *last = covers->count > 0 ? &covers->items[covers->count - 1] : NULL;
	if (!is_live(covers, path.text) ||
	    run_holder(&covers->workspace->run, RUN_GRANTED, path.text) ||
	    (rule.traits & RULE_GENERATED) || same(folder->name, "_") ||
	    folder_has(anchor, ENTRY_IGNORED | ENTRY_PACKAGES) ||
	    (last && last->kind != STEP_PIN && path_within(path.text, last->path)) ||
	    tracked_find(&covers->tracked, folder, path.text, NULL) != UNTRACKED)
		return false;

	struct cover cover = { S_ISLNK(file->entry.mode) ? STEP_PIN : STEP_PROTECT, path.text,
			       FROM(rule.what ?: "named by git config or settings") };
	if (top && can_protect_whole(covers, top))
		cover = (struct cover){ STEP_PROTECT, top->path, cover.origin };
	covers_add(covers, cover);
	return true;
}

/* The command could open up a folder of its own, and can use what it knows of in a searchable one.
 */
static void cover_unseen(struct covers *covers, const struct folder *folder)
{
	struct survey *survey = &covers->workspace->survey;
	bool is_closed = folder_has(folder, ENTRY_CLOSED);
	if (!is_closed && (strlen(folder->path) <= MANIFEST_PATH_BYTES_MAX ||
			   (folder->root->flags & ROOT_SHALLOW)))
		return;
	strings_add(covers->pool, &survey->skipped, pool_string(covers->pool, folder->path));
	if (is_closed && folder->entry.uid != geteuid() &&
	    !(folder->entry.mode & (S_IXGRP | S_IXOTH)))
		return;
	covers_add(
		covers,
		(struct cover){
			STEP_DENY, folder->path, FROM("it can't be checked for secrets"),
			.notice = pool_printf(
				covers->pool,
				"%.200s is hidden, since hutch can't look into it. To share it: %s",
				folder->path, is_closed ? "chmod u+rx" : "move it higher up") });
}

static bool is_unseen(const struct folder *folder)
{
	while (folder && !folder_has(folder, ENTRY_CLOSED | ENTRY_SKIPPED))
		folder = folder->parent;
	return folder != NULL;
}

void covers_find(struct covers *covers)
{
	size_t protected_count = 0;
	FOR_EACH_FOLDER (folder, &covers->workspace->survey.manifest) {
		if (is_unseen(folder)) {
			if (!is_unseen(folder->parent))
				cover_unseen(covers, folder);
			continue;
		}
		FOR_EACH_FILE (file, folder) {
			size_t count = covers->count;
			covers_add_secret(covers, folder, file);
			if (covers->count > count && file->entry.links > 1)
				hide_other_names(covers, file);
			if (S_ISSOCK(file->entry.mode) && covers->has_copies &&
			    is_listened_on(folder, file->name))
				covers_add(covers,
					   (struct cover){ STEP_DENY,
							   folder_path(folder, file->name).text,
							   FROM_SOCKET });

			/* git's own folders are the plan's business. */
			if ((file->entry.flags & (ENTRY_HOST_RUN | ENTRY_OWN | ENTRY_SUSPECT)) ==
				    ENTRY_HOST_RUN &&
			    !folder_has(folder, ENTRY_IN_GIT) &&
			    strcasecmp(file->name, ".git") != 0 && protected_count < PROTECTED_MAX)
				protected_count += protect(covers, folder, file);
		}
	}
	covers->pool->failed |= covers->tracked.pool.failed;
}
