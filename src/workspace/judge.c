#include "workspace/judge.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/tree.h"
#include "workspace/answers.h"
#include "workspace/aside.h"
#include "workspace/git/lines.h"
#include "workspace/git/repo.h"
#include "workspace/git_files.h"
#include "workspace/history.h"
#include "workspace/rules.h"

#define ROUNDS_MAX 6
#define TIMEOUT_MS 500 /* for a file that is still being written */
#define QUESTIONS_MAX 4096
#define QUESTIONS_BYTES_MAX (64 * MIB)
#define CONFIG_ENTRIES_MAX 2048 /* more than the baseline has */

/* A host-run file that differs from the baseline's. */
struct suspect {
	struct folder *folder;
	struct file *file;
	struct file_path path;
	enum git_file role;
	struct rule_match rule;
	const struct file *old; /* the baseline's, if that is to be trusted */
	struct text content;
	bool is_read, is_open;
};

struct round {
	struct judge *judge;
	struct pool pool;
	struct text questions; /* an array */
	uint64_t question_bytes;
	size_t disarmed;
	bool has_more;
};

static void free_versions(struct judge *judge)
{
	for (struct version *version = judge->versions; version; version = version->next)
		text_free(&version->content);
	judge->versions = NULL;
}

void judge_close(struct judge *judge)
{
	disarm_tell(judge);
	free_versions(judge);
	manifest_free(&judge->before);
	json_decref(judge->trusted);
	pool_free(&judge->pool);
}

uint64_t judge_fingerprint(const struct manifest *manifest)
{
	uint64_t sum = 1;
	FOR_EACH_FOLDER (folder, manifest) {
		FOR_EACH_FILE (file, folder) {
			if (!(file->entry.flags & ENTRY_HOST_RUN))
				continue;
			if (file->entry.flags & (ENTRY_RACY | ENTRY_SUSPECT))
				return 0;

			/* A command could choose names to fit a weaker hash. */
			AUTO_POOL struct pool pool = { 0 };
			uint64_t numbers[] = { sum, file->entry.inode,
					       (uint64_t)file->entry.ctime_ns };
			const char *digest =
				store_digest(&pool, folder_path(folder, file->name).text,
					     &(struct text){ (char *)numbers, sizeof(numbers) });
			if (pool.failed)
				return 0;
			sum = strtoull(digest + strlen(digest) / 2, NULL, 16);
		}
	}
	return sum;
}

void judge_forget(struct manifest *manifest)
{
	FOR_EACH_FOLDER (folder, manifest)
		FOR_EACH_FILE (file, folder)
			if (file->entry.flags & ENTRY_PASSED)
				file->entry.flags ^= ENTRY_PASSED;
}

bool judge_has_work(struct judge *judge)
{
	const struct manifest *manifest = &judge->workspace->survey.manifest;
	if (!run_can_write(judge->run))
		return false;
	for (enum run_list list = RUN_GUARDED; list <= RUN_COPIED; list++) {
		const struct strings *paths = &judge->run->lists[list];
		for (size_t i = 0; i < paths->count; i++)
			if (!manifest_entry(manifest, paths->items[i]).mode)
				strings_add_new(&judge->pool, &judge->lost_covers, paths->items[i]);
	}
	return judge->run->fingerprint == 0 ||
	       judge->run->fingerprint != judge_fingerprint(manifest);
}

static bool awaits_verdict(const struct folder *folder, const struct file *file)
{
	return (file->entry.flags & (ENTRY_HOST_RUN | ENTRY_PASSED)) == ENTRY_HOST_RUN &&
	       !folder_has(folder, ENTRY_SKIPPED);
}

bool judge_is_at_rest(const struct judge *judge)
{
	FOR_EACH_FOLDER (folder, &judge->workspace->survey.manifest)
		FOR_EACH_FILE (file, folder)
			if (awaits_verdict(folder, file))
				return false;
	return true;
}

/* The kernel drops a cover with its file, so the command may have made the one that is there now.
 */
static bool is_in_reach(const struct judge *judge, const char *path, const struct entry *entry)
{
	const struct run *run = judge->run;
	if (entry->ctime_ns > run->ended_ns || run_holder(run, RUN_GRANTED, path))
		return false;
	return run_can_change(run, path) ||
	       ((entry->flags & ENTRY_OWN) && run_holder(run, RUN_WRITABLE, path) &&
		path_holder(path, &judge->lost_covers));
}

static bool is_trusted(const struct file *file)
{
	return file && (file->entry.flags & ENTRY_HOST_RUN) && !(file->entry.flags & ENTRY_SUSPECT);
}

/* A lease is refused while the file is open for writing, or mapped so. */
static bool is_open_for_writing(const struct suspect *suspect)
{
	AUTO_CLOSE int folder_fd = survey_open_folder(suspect->folder, O_PATH);
	AUTO_CLOSE int fd = open_regular(folder_fd, suspect->file->name, O_RDONLY);
	return fd >= 0 && fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) < 0 &&
	       errno == EAGAIN;
}

/* What has joined a checkpoint is judged as it lies there, since the file may have changed again.
 */
static int read_content(const struct judge *judge, struct suspect *suspect)
{
	const struct entry *entry = &suspect->file->entry;
	if (!entry_has_content(entry))
		return -EINVAL;
	if (entry->flags & ENTRY_KEPT)
		return store_read(&judge->workspace->survey.store, entry, SURVEY_READ_BYTES_MAX,
				  &suspect->content);
	return survey_read(suspect->folder, suspect->file->name, SURVEY_READ_BYTES_MAX,
			   &suspect->content);
}

static bool is_alike(const struct entry *a, const struct entry *b)
{
	return ((a->mode ^ b->mode) & S_IFMT) == 0 && !(b->mode & ~a->mode & S_IXUSR);
}

static bool has_content_of(const struct judge *judge, const struct suspect *suspect,
			   const struct file *old)
{
	AUTO_TEXT struct text text = { 0 };
	return old && is_alike(&old->entry, &suspect->file->entry) &&
	       old->entry.size == suspect->content.size &&
	       store_read(&judge->workspace->survey.store, &old->entry, SURVEY_READ_BYTES_MAX,
			  &text) == 0 &&
	       memcmp(text_string(&text), text_string(&suspect->content), text.size) == 0;
}

static size_t depth_of(const char *path)
{
	size_t depth = 0;
	for (; *path; path++)
		depth += *path == '/';
	return depth;
}

/* As in a folder that was moved or copied. A test's fixture must not rise to the top, though. */
static bool is_copy_of_trusted(const struct judge *judge, const struct suspect *suspect)
{
	const struct folder *git = folder_git(suspect->folder);
	const char *path = suspect->path.text,
		   *suffix = git ? path_below(path, git->path) : suspect->rule.suffix;
	if (!suffix || S_ISLNK(suspect->file->entry.mode) || suspect->role == GIT_FILE_COMMONDIR)
		return false;
	FOR_EACH_FOLDER (folder, &judge->before) {
		const struct file *old = folder_file(folder, suspect->file->name);
		if (!is_trusted(old) || !folder_git(folder) != !git)
			continue;
		const struct file_path old_path = folder_path(folder, old->name);
		bool is_moved = entry_is_same(&old->entry, &suspect->file->entry);
		if (ends_with(old_path.text, suffix) && depth_of(old_path.text) <= depth_of(path) &&
		    (is_moved || !git) && has_content_of(judge, suspect, old))
			return true;
	}
	return false;
}

/* The latest that has passed at this path; with `suspect`, only one with its content. */
static const struct version *find_version(const struct judge *judge, const char *path,
					  const struct suspect *suspect)
{
	for (const struct version *version = judge->versions; version; version = version->next)
		if (same(version->path, path) &&
		    (!suspect ||
		     (is_alike(&version->entry, &suspect->file->entry) &&
		      version->content.size == suspect->content.size &&
		      memcmp(text_string(&version->content), text_string(&suspect->content),
			     version->content.size) == 0)))
			return version;
	return NULL;
}

static void remember(struct judge *judge, const struct suspect *suspect)
{
	const struct version *known = find_version(judge, suspect->path.text, suspect);
	if (known && known == find_version(judge, suspect->path.text, NULL))
		return;
	struct version *version = pool_alloc(&judge->pool, sizeof(*version));
	if (!version)
		return;
	*version = (struct version){ judge->versions, pool_string(&judge->pool, suspect->path.text),
				     suspect->file->entry };
	text_add(&version->content, text_string(&suspect->content), suspect->content.size);
	judge->pool.failed |= version->content.failed;
	judge->versions = version;
}

/* A write through a mapping need not change the ctime, so a file that is open is judged again. */
static void let_pass(const struct suspect *suspect)
{
	suspect->file->entry.flags &= ~(uint32_t)ENTRY_SUSPECT;
	suspect->file->entry.flags |= suspect->is_open ? ENTRY_RACY : ENTRY_PASSED;
}

/* It is judged again, and meanwhile no checkpoint takes it for the user's. */
static void hold(struct judge *judge, const struct suspect *suspect)
{
	judge->workspace->survey.has_changed |= !(suspect->file->entry.flags & ENTRY_SUSPECT);
	suspect->file->entry.flags |= ENTRY_SUSPECT;
}

static bool waits(struct judge *judge)
{
	if (judge->waiting_since_ms == 0)
		judge->waiting_since_ms = clock_now_ms();
	if (clock_now_ms() - judge->waiting_since_ms >= TIMEOUT_MS)
		return false;
	return judge->is_waiting = true;
}

/* Then what was judged may have been only the start of it. */
static bool has_changed_since_survey(const struct suspect *suspect)
{
	AUTO_CLOSE int folder_fd = survey_open_folder(suspect->folder, O_PATH);
	struct stat st;
	if (folder_fd < 0 || tree_stat(folder_fd, suspect->file->name, &st) < 0)
		return false;
	const struct entry now = entry_of(&st);
	return !entry_is_same(&now, &suspect->file->entry);
}

static void disarm(struct round *round, const struct suspect *suspect, const char *what,
		   const struct entry *back, const struct text *text)
{
	hold(round->judge, suspect);
	if ((suspect->is_open || has_changed_since_survey(suspect)) && waits(round->judge)) {
		suspect->folder->is_dirty = true;
		return;
	}
	if (disarm_file(round->judge, suspect->folder, suspect->file, what, back, text))
		round->disarmed++;
	else
		suspect->file->entry.flags |= ENTRY_PASSED;
}

static void disarm_and_put_back(struct round *round, const struct suspect *suspect,
				const char *what)
{
	const struct version *last = find_version(round->judge, suspect->path.text, NULL);
	if (last)
		disarm(round, suspect, what, &last->entry, &last->content);
	else
		disarm(round, suspect, what, suspect->old ? &suspect->old->entry : NULL, NULL);
}

/* A submodule's config says where its files lie, which is safe while they are watched too. */
static bool is_safe_worktree(struct round *round, const struct suspect *suspect,
			     const struct gitconfig *config)
{
	const char *worktree = gitconfig_get(config, "core", "worktree");
	struct resolved top;
	if (!worktree || !folder_has(suspect->folder->parent, ENTRY_IN_GIT))
		return false;
	resolve_from(&round->pool, suspect->folder->path, worktree, &top);
	return run_holder(round->judge->run, RUN_WRITABLE, top.path) && !strstr(top.path, "/.git");
}

static bool parse_config(struct pool *pool, const struct text *text, struct gitconfig *config)
{
	return text->size <= GITCONFIG_BYTES_MAX &&
	       gitconfig_parse(pool, pool_text(pool, text), text->size, config,
			       &(struct error){ 0 }) == 0;
}

/* Returns what is wrong with a git config, or NULL. `safe` gets what may stay of it. */
static const char *sift_config(struct round *round, const struct suspect *suspect,
			       struct text *safe)
{
	AUTO_POOL struct pool pool = { 0 };
	struct gitconfig before = { 0 }, now = { 0 }, kept = { 0 };
	if (suspect->old)
		store_read(&round->judge->workspace->survey.store, &suspect->old->entry,
			   GITCONFIG_BYTES_MAX, safe);
	parse_config(&pool, safe, &before);
	if (!parse_config(&pool, &suspect->content, &now) ||
	    now.count > before.count + CONFIG_ENTRIES_MAX)
		return "git config that hutch can't check";

	const struct gitconfig_entry *refused =
		git_config_sift(&pool, &before, &now, round->judge->is_final,
				is_safe_worktree(round, suspect, &now), &kept);
	round->pool.failed |= pool.failed;
	if (!refused)
		return NULL;
	safe->size = 0;
	gitconfig_write(&kept, safe);
	return pool_printf(&round->pool, "git config that changes %s",
			   gitconfig_key_text(&pool, refused));
}

static bool leads_to_watched_folder(struct round *round, const struct suspect *suspect)
{
	struct resolved route;
	const char *line = text_string(&suspect->content);
	if (!S_ISLNK(suspect->file->entry.mode))
		line = after_prefix(line, "gitdir: ");
	if (!line)
		return true;
	size_t size = strlen(line);
	while (size > 0 && strchr("\r\n", line[size - 1]))
		size--;
	resolve_from(&round->pool, suspect->folder->path, pool_copy(&round->pool, line, size),
		     &route);

	/* A link on the way could be turned elsewhere later. */
	return route.links.count == 0 && run_holder(round->judge->run, RUN_WRITABLE, route.path);
}

/* In a linked worktree's own folder it names the repository. Anywhere else it swaps the config. */
static bool is_worktrees_commondir(const struct suspect *suspect)
{
	const struct folder *worktrees = suspect->folder->parent;
	return worktrees && same(worktrees->name, "worktrees") &&
	       folder_has(worktrees->parent, ENTRY_GIT) &&
	       listed((const char *const[]){ "../..", "../..\n", NULL },
		      text_string(&suspect->content));
}

static void check_todo(struct judge *judge, const struct suspect *suspect)
{
	const char *todo = text_string(&suspect->content);
	if (judge->is_final &&
	    (strlen(todo) != suspect->content.size || gitlines_todo_runs_commands(todo)) &&
	    !find_version(judge, suspect->path.text, suspect)) {
		findings_add(
			&judge->workspace->findings, ACTION_REPORTED, suspect->path.text,
			"%s holds commands that `git rebase --continue` would run. Look at it before you work there",
			suspect->path.text);
		remember(judge, suspect);
	}
}

static void check_worktree(struct round *round, const struct suspect *suspect)
{
	struct judge *judge = round->judge;
	const char *back = gitrepo_pointer(
		&round->pool, path_join(&round->pool, suspect->folder->path, "gitdir"), "");
	if (!judge->is_final || !back || resolve_finds(&round->pool, back, &(struct stat){ 0 }) ||
	    run_holder(judge->run, RUN_WRITABLE, back))
		return;
	const char *top = path_parent(&round->pool, back);
	findings_add(
		&judge->workspace->findings, ACTION_REPORTED, top,
		"the git worktree %s is gone: outside the workspace, files go with the sandbox. Its commits are safe; `git worktree prune` frees its branch",
		top);
	remember(judge, suspect);
}

/* Returns what a file of git's is, if it may not stay as it is. */
static const char *object_to_git_file(struct round *round, const struct suspect *suspect,
				      struct text *safe)
{
	switch (suspect->role) {
	case GIT_FILE_CONFIG:
		return sift_config(round, suspect, safe);
	case GIT_FILE_COMMONDIR:
		if (!is_worktrees_commondir(suspect))
			return "a pointer to another git config";
		check_worktree(round, suspect);
		return NULL;
	case GIT_FILE_TODO:
		check_todo(round->judge, suspect);
		return NULL;
	case GIT_FILE_HOOK:
		return "a git hook";
	case GIT_FILE_LINK:
		return "a link in place of a part of a git folder";
	default:
		return leads_to_watched_folder(round, suspect)
			       ? NULL
			       : "a pointer to a git folder that hutch can't check";
	}
}

static const char *object(struct round *round, const struct suspect *suspect, struct text *safe)
{
	if (!suspect->is_read)
		return "something that hutch can't check";
	if (git_file_is_host_run(suspect->role) || strcasecmp(suspect->file->name, ".git") == 0)
		return object_to_git_file(round, suspect, safe);
	return suspect->rule.what ?: "named by your git config or settings";
}

static void refuse_suspect(struct round *round, const struct suspect *suspect)
{
	struct judge *judge = round->judge;
	AUTO_TEXT struct text safe = { 0 };
	const char *what = object(round, suspect, &safe);
	if ((suspect->rule.traits & RULE_ANSWERS) && suspect->is_read &&
	    !(suspect->file->entry.flags & ENTRY_USERS) && judge->moves_answers &&
	    judge->moves_answers(judge->context, suspect->path.text, &suspect->content)) {
		hold(judge, suspect);
		judge->is_waiting = true;
	} else if (suspect->role == GIT_FILE_CONFIG && suspect->is_read) {
		disarm(round, suspect, what, safe.size > 0 ? &suspect->file->entry : NULL, &safe);
	} else {
		disarm_and_put_back(round, suspect, what);
	}
}

static void ask_history(struct round *round, struct suspect *suspect)
{
	if (round->questions.size / sizeof(struct history_question) >= QUESTIONS_MAX ||
	    round->question_bytes > QUESTIONS_BYTES_MAX) {
		refuse_suspect(round, suspect);
		return;
	}
	struct history_question question = { suspect->folder, suspect->file, suspect->content };
	text_add(&round->questions, (const char *)&question, sizeof(question));
	round->question_bytes += suspect->content.size;
	if (!round->questions.failed)
		suspect->content = (struct text){ 0 };
}

/* An empty file runs nothing, and the tool that made it may be about to fill it. */
static bool can_wait_for_end(const struct suspect *suspect)
{
	return (suspect->content.size == 0 && !(suspect->rule.traits & RULE_GUARDS) &&
		!suspect->old) ||
	       (suspect->rule.traits & RULE_GENERATED);
}

/* cargo checks each file of one against a list, which it writes last. */
static const struct folder *vendored_crate(const struct suspect *suspect)
{
	const struct folder *folder =
		suspect->rule.traits && !suspect->old ? suspect->folder : NULL;
	while (folder && folder->parent && !same(folder->parent->name, "vendor"))
		folder = folder->parent;
	return folder && folder->parent && folder->parent->parent ? folder : NULL;
}

static void weigh(struct round *round, struct suspect *suspect)
{
	struct judge *judge = round->judge;
	const struct store *store = &judge->workspace->survey.store;
	if (has_content_of(judge, suspect, suspect->old) ||
	    find_version(judge, suspect->path.text, suspect)) {
		if (judge->versions && suspect->role != GIT_FILE_TODO)
			remember(judge, suspect);
		let_pass(suspect);
		return;
	}
	AUTO_TEXT struct text safe = { 0 };
	const struct folder *crate = vendored_crate(suspect);
	if (!object(round, suspect, &safe) || is_copy_of_trusted(judge, suspect) ||
	    folder_file(crate, ".cargo-checksum.json") ||
	    ((suspect->rule.traits & RULE_ANSWERS) && answers_is_placeholder(&suspect->content))) {
		let_pass(suspect);
		return;
	}

	struct aside earlier =
		aside_find(&round->pool, store->state_folder,
			   store_digest(&round->pool, suspect->path.text, &suspect->content));
	if ((earlier.state == ASIDE_ACCEPTED &&
	     is_alike(&(struct entry){ .mode = earlier.mode }, &suspect->file->entry)) ||
	    records_get(judge->trusted,
			trusted_key(&round->pool, suspect->path.text, suspect->file->entry.mode,
				    &suspect->content))) {
		remember(judge, suspect);
		let_pass(suspect);
	} else if (!judge->is_final && (can_wait_for_end(suspect) || (crate && waits(judge)))) {
		hold(judge, suspect);
	} else if (strstr(suspect->path.text, "/.git/")) {
		refuse_suspect(round, suspect);
	} else {
		ask_history(round, suspect);
	}
}

static bool is_named(const struct manifest *manifest, const char *path)
{
	return path_holder(path, &manifest->named) != NULL;
}

static void describe(const struct judge *judge, struct suspect *suspect, struct folder *folder,
		     struct file *file)
{
	*suspect = (struct suspect){ folder, file, folder_path(folder, file->name) };
	const char *path = suspect->path.text;
	const struct folder *git = folder_git(folder);
	bool is_link = S_ISLNK(file->entry.mode);
	if (git)
		suspect->role = git_file_role(path_below(path, git->path), is_link);
	if (git_file_is_project_file(suspect->role, path))
		suspect->rule = rules_host_run(path_below(path, folder->root->top->path), is_link);
	if (is_named(&judge->workspace->survey.manifest, path))
		suspect->rule.traits &= ~(unsigned)RULE_GENERATED;

	/* A folder that is made into a repository gives the files that it had a new meaning. */
	const struct file *old = manifest_file(&judge->before, path);
	if (is_trusted(old) ||
	    (old && !(old->entry.flags & ENTRY_SUSPECT) && !git && !suspect->rule.traits))
		suspect->old = old;
}

static void judge_file(struct round *round, struct folder *folder, struct file *file)
{
	struct suspect suspect;
	describe(round->judge, &suspect, folder, file);
	const struct entry *old = suspect.old ? &suspect.old->entry : NULL;
	if (!is_in_reach(round->judge, suspect.path.text, &file->entry) ||
	    S_ISSOCK(file->entry.mode) ||
	    (old && entry_is_same(old, &file->entry) &&
	     !(old->flags & ENTRY_RACY && old->flags & ENTRY_KEPT))) {
		file->entry.flags |= ENTRY_PASSED;
		return;
	}

	suspect.is_open = is_open_for_writing(&suspect);
	int status =
		pool_note(&round->pool, read_content(round->judge, &suspect), suspect.path.text);
	suspect.is_read = status == 0;
	if (status == 0) {
		weigh(round, &suspect);
	} else if (status == -ENOENT || error_is_transient(status)) {
		hold(round->judge, &suspect);
		folder->is_dirty = round->has_more = true;
	} else {
		refuse_suspect(round, &suspect);
	}
	text_free(&suspect.content);
}

static void hear_history(struct round *round)
{
	struct judge *judge = round->judge;
	struct history_question *questions = (void *)round->questions.data;
	size_t count = round->questions.size / sizeof(*questions);
	history_ask(judge->workspace, judge->trusted, questions, count);
	for (size_t i = 0; i < count; i++) {
		struct suspect suspect;
		describe(judge, &suspect, (struct folder *)questions[i].folder,
			 (struct file *)questions[i].file);
		suspect.content = questions[i].content;
		suspect.is_read = true;
		suspect.is_open = is_open_for_writing(&suspect);
		if (questions[i].is_held) {
			remember(judge, &suspect);
			let_pass(&suspect);
		} else {
			refuse_suspect(round, &suspect);
		}
		text_free(&suspect.content);
	}
}

/* Returns 1 if the folders must be surveyed and judged again. */
static int judge_once(struct judge *judge, struct error *err)
{
	struct round round = { judge };
	judge->is_waiting = false;
	FOR_EACH_FOLDER (folder, &judge->workspace->survey.manifest)
		FOR_EACH_FILE (file, folder)
			if (awaits_verdict(folder, file))
				judge_file(&round, folder, file);
	hear_history(&round);
	if (!judge->is_waiting)
		judge->waiting_since_ms = 0;

	round.pool.failed |= round.questions.failed;
	int status = pool_check(&round.pool, err) ?: pool_check(&judge->pool, err);
	text_free(&round.questions);
	pool_free(&round.pool);
	return status ?: round.disarmed > 0 || round.has_more;
}

static int load_baseline(struct judge *judge, struct error *err)
{
	if (judge->before_id == judge->run->baseline)
		return 0;
	manifest_free(&judge->before);
	free_versions(judge);
	if (store_load_manifest(&judge->workspace->survey.store,
				store_name(STORE_MANIFEST, judge->run->baseline).text,
				&judge->before, err) < 0)
		return err->code;
	judge->before_id = judge->run->baseline;
	json_decref(judge->trusted);
	judge->trusted = trusted_load(&judge->workspace->survey.store);
	return 0;
}

int judge_settle(struct judge *judge, struct error *err)
{
	struct workspace *workspace = judge->workspace;
	struct survey *survey = &workspace->survey;
	if (!judge_has_work(judge))
		return 0;
	if (load_baseline(judge, err) < 0)
		return err->code;
	if (judge->is_final)
		disarm_check_guards(judge);

	/* Only config that has passed names paths. The last round leaves all that is new marked. */
	int status = 0;
	bool has_named = false;
	for (int round = 0; round < ROUNDS_MAX; round++) {
		if (survey_update(survey, false, err) < 0)
			return err->code;

		/* With the disk full, the files are judged as they lie in the project. */
		if (judge->is_final || judge->run != &workspace->run)
			contents_read(survey, true, &(struct error){ 0 });
		if ((status = judge_once(judge, err)) < 0 || (status == 0 && has_named))
			break;
		if (status == 0 && named_update(workspace, err) < 0)
			return err->code;
		has_named = status == 0;
	}
	return status < 0 ? status : 0;
}
