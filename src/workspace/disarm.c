/* Makes a host-run file harmless without losing it, and words what the user is told. */
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/random.h"
#include "base/tree.h"
#include "workspace/answers.h"
#include "workspace/aside.h"
#include "workspace/judge.h"
#include "workspace/place.h"
#include "workspace/rules.h"
#include "workspace/tracked.h"

#define NAME_KEPT_MAX 200    /* leaves room for the suffix within NAME_MAX */
#define TOLD_SINGLY_MAX 3    /* of one folder */
#define ASIDE_FILES_MAX 1024 /* for one run */
#define ASIDE_BYTES_MAX (64 * MIB)
#define DISARMED_MAX 4096 /* that are remembered until they are told */

struct disarmed {
	const char *path, *folder, *what, *kept_at;
	bool is_users, can_accept, is_put_back;
};

/* The command may have taken the plain name, but it can't guess the second. */
static int rename_aside(struct pool *pool, int folder_fd, const char *name, const char **new_name)
{
	*new_name = pool_printf(pool, "%.*s" RULES_DISARMED_SUFFIX, NAME_KEPT_MAX, name);
	if (renameat2(folder_fd, name, folder_fd, *new_name, RENAME_NOREPLACE) == 0)
		return 0;
	if (errno == EACCES)
		survey_open_up(folder_fd);
	*new_name = pool_printf(pool, "%.*s.%s" RULES_DISARMED_SUFFIX, NAME_KEPT_MAX, name,
				random_hex(pool, 8));
	return renameat(folder_fd, name, folder_fd, *new_name) < 0 ? -errno : 0;
}

/* What can't be moved to the state folder stays in the project, under its new name. */
static void move_to_state(struct judge *judge, struct pool *pool, int folder_fd, const char *name,
			  struct disarmed *disarmed)
{
	struct stat st;
	struct store *store = &judge->workspace->survey.store;
	AUTO_TEXT struct text content = { 0 };
	if (tree_stat(folder_fd, name, &st) < 0 || !(S_ISREG(st.st_mode) || S_ISLNK(st.st_mode)) ||
	    ++judge->aside_files > ASIDE_FILES_MAX ||
	    (judge->aside_bytes += min_u64((uint64_t)st.st_size, SURVEY_READ_BYTES_MAX)) >
		    ASIDE_BYTES_MAX ||
	    tree_read(folder_fd, name, SURVEY_READ_BYTES_MAX, &content) < 0)
		return;
	struct aside aside = { ASIDE_DISARMED, disarmed->path, disarmed->what, .mode = st.st_mode };
	if (aside_save(pool, store->state_folder, &aside, &content, &(struct error){ 0 }) < 0 ||
	    unlinkat(folder_fd, name, 0) < 0)
		return;
	disarmed->kept_at = aside.kept_at;
	disarmed->can_accept = true;
	if (S_ISREG(st.st_mode) && !disarmed->is_users &&
	    (rules_host_run(disarmed->path + 1, false).traits & RULE_ANSWERS))
		answers_save(store, disarmed->path, &(struct text){ 0 }, text_string(&content));
}

static void note(struct judge *judge, struct disarmed disarmed)
{
	if (judge->disarmed.size / sizeof(disarmed) >= DISARMED_MAX)
		return;
	disarmed.path = pool_string(&judge->pool, disarmed.path);
	disarmed.folder = pool_string(&judge->pool, disarmed.folder);
	disarmed.what = pool_string(&judge->pool, disarmed.what);
	disarmed.kept_at = pool_string(&judge->pool, disarmed.kept_at);
	text_add(&judge->disarmed, (const char *)&disarmed, sizeof(disarmed));
}

bool disarm_file(struct judge *judge, struct folder *folder, const struct file *file,
		 const char *what, const struct entry *back, const struct text *text)
{
	AUTO_POOL struct pool pool = { 0 };
	struct findings *findings = &judge->workspace->findings;
	const char *path = path_join(&pool, folder->path, file->name), *name = "";
	AUTO_CLOSE int folder_fd = survey_open_folder(folder, O_PATH);
	folder->is_dirty = true;

	/* Another run's watch may have got there first, and put the old file back. */
	struct stat st;
	if (folder_fd == -ENOENT || (tree_stat(folder_fd, file->name, &st) == 0 && folder_fd >= 0 &&
				     st.st_ino != file->entry.inode))
		return true;
	int status = folder_fd < 0 ? folder_fd : rename_aside(&pool, folder_fd, file->name, &name);
	if (status < 0 && status != -ENOENT)
		findings_add(
			findings, ACTION_REPORTED, path,
			"%s is %s, was written during the run, and can't be disarmed (%s). Look at it before you work there",
			path, what, error_reason(status));
	if (status < 0)
		return status == -ENOENT;

	struct disarmed disarmed = { path, folder->path, what, path_join(&pool, folder->path, name),
				     file->entry.flags & ENTRY_USERS };
	status = back ? place_file(folder_fd, file->name, back, text,
				   &judge->workspace->survey.store)
		      : 0;
	if (status < 0)
		findings_add(findings, ACTION_REPORTED, path, "cannot put %s back as it was: %s",
			     path, error_reason(status));
	disarmed.is_put_back = back && status == 0;
	move_to_state(judge, &pool, folder_fd, name, &disarmed);
	note(judge, disarmed);
	judge->has_disarmed_users |= disarmed.is_users && file->entry.size > 0;
	return true;
}

static void tell_one(struct findings *findings, const struct disarmed *one)
{
	findings_add(
		findings, ACTION_DISARMED, one->path,
		"disarmed %s: it is %s, and was written during the run. It is set aside as %s%s%s%s",
		one->path, one->what, one->kept_at,
		one->is_put_back ? ", and what was safe is back" : "",
		one->can_accept ? ". To take it: hutch accept " : "",
		one->can_accept ? one->path : "");
}

void disarm_tell(struct judge *judge)
{
	struct findings *findings = &judge->workspace->findings;
	const struct disarmed *all = (const void *)judge->disarmed.data;
	size_t count = judge->disarmed.size / sizeof(*all);
	for (size_t first = 0, end; first < count; first = end) {
		for (end = first; end < count && all[end].can_accept &&
				  same(all[end].folder, all[first].folder) &&
				  same(all[end].what, all[first].what) &&
				  rules_host_run(all[end].folder + 1, false).traits;)
			end++;
		if (end - first > TOLD_SINGLY_MAX) {
			findings_add(
				findings, ACTION_DISARMED, all[first].folder,
				"disarmed %zu files in %s: they are %s, and were written during the run. They are set aside. To take them: hutch accept %s",
				end - first, all[first].folder, all[first].what, all[first].folder);
		} else {
			tell_one(findings, &all[first]);
			end = first + 1;
		}
	}
	text_free(&judge->disarmed);
}

/* Git removes a file from its index too, as when it switches to a branch that lacks it. */
static void check_guard(struct judge *judge, const char *top, const char *path,
			const struct file *old)
{
	struct survey *survey = &judge->workspace->survey;
	struct findings *findings = &judge->workspace->findings;
	struct folder *folder = manifest_folder(&survey->manifest, top);
	if (!folder || manifest_entry(&survey->manifest, path).mode)
		return;
	AUTO_TRACKED struct tracked tracked = { 0 };
	bool is_wanted = tracked_find(&tracked, folder, path, NULL) != UNTRACKED;
	AUTO_CLOSE int folder_fd = is_wanted ? place_open_parent(path, true) : -1;
	if (folder_fd < 0 ||
	    place_file(folder_fd, old->name, &old->entry, NULL, &survey->store) < 0) {
		findings_add(findings, ACTION_REPORTED, path,
			     "%s was removed during the run, so its rules no longer hold", path);
		return;
	}
	findings_add(findings, ACTION_REPORTED, path,
		     "%s was removed during the run, and is back, since later runs need its rules",
		     path);
	folder->is_dirty = true;
	for (size_t i = 0; i < folder->folder_count; i++)
		folder->folders[i]->is_dirty |= path_within(path, folder->folders[i]->path);
}

void disarm_check_guards(struct judge *judge)
{
	const struct run *run = judge->run;
	FOR_EACH_FOLDER (folder, &judge->before) {
		FOR_EACH_FILE (old, folder) {
			if ((old->entry.flags & (ENTRY_HOST_RUN | ENTRY_SUSPECT)) != ENTRY_HOST_RUN)
				continue;
			const struct file_path path = folder_path(folder, old->name);
			const char *top = run_holder(run, RUN_WRITABLE, path.text),
				   *below = top ? path_below(path.text, top) : "";
			struct rule_match rule = rules_host_run(below, false);
			if ((rule.traits & RULE_GUARDS) && rule.suffix == below &&
			    run_is_live(run) && run_can_change(run, path.text) &&
			    !run_holder(run, RUN_GRANTED, path.text))
				check_guard(judge, top, path.text, old);
		}
	}
}
