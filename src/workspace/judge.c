#include "workspace/judge.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/path.h"
#include "workspace/answers.h"
#include "workspace/aside.h"
#include "workspace/history.h"
#include "workspace/suspect.h"

#define ROUNDS_MAX 6
#define TIMEOUT_MS 500 /* for a file that is still being written */
#define QUESTIONS_MAX 4096
#define QUESTIONS_BYTES_MAX (64 * MIB)

struct round {
	struct judge *judge;
	struct pool pool;
	struct text questions; /* an array */
	uint64_t question_bytes;
	size_t disarmed;
	bool has_more;
};

void judge_close(struct judge *judge)
{
	disarm_tell(judge);
	suspect_forget_versions(judge);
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

static void disarm(struct round *round, const struct suspect *suspect, const char *what,
		   const struct entry *back, const struct text *text)
{
	hold(round->judge, suspect);
	if ((suspect->is_open || suspect_has_changed_since_survey(suspect)) &&
	    waits(round->judge)) {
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
	const struct version *last = suspect_find_version(round->judge, suspect->path.text, NULL);
	if (last)
		disarm(round, suspect, what, &last->entry, &last->content);
	else
		disarm(round, suspect, what, suspect->old ? &suspect->old->entry : NULL, NULL);
}

static const char *object(struct round *round, const struct suspect *suspect, struct text *safe)
{
	if (!suspect->is_read)
		return "something that hutch can't check";
	if (git_file_is_host_run(suspect->role) || strcasecmp(suspect->file->name, ".git") == 0)
		return suspect_object_to_git_file(round->judge, &round->pool, suspect, safe);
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
	if (suspect_has_content_of(judge, suspect, suspect->old) ||
	    suspect_find_version(judge, suspect->path.text, suspect)) {
		if (judge->versions && suspect->role != GIT_FILE_TODO)
			suspect_remember(judge, suspect);
		let_pass(suspect);
		return;
	}
	AUTO_TEXT struct text safe = { 0 };
	const struct folder *crate = vendored_crate(suspect);
	if (!object(round, suspect, &safe) || suspect_is_copy_of_trusted(judge, suspect) ||
	    folder_file(crate, ".cargo-checksum.json") ||
	    ((suspect->rule.traits & RULE_ANSWERS) && answers_is_placeholder(&suspect->content))) {
		let_pass(suspect);
		return;
	}

	struct aside earlier =
		aside_find(&round->pool, store->state_folder,
			   store_digest(&round->pool, suspect->path.text, &suspect->content));
	if ((earlier.state == ASIDE_ACCEPTED &&
	     suspect_entries_are_alike(&(struct entry){ .mode = earlier.mode },
				       &suspect->file->entry)) ||
	    records_get(judge->trusted,
			trusted_key(&round->pool, suspect->path.text, suspect->file->entry.mode,
				    &suspect->content))) {
		suspect_remember(judge, suspect);
		let_pass(suspect);
	} else if (!judge->is_final && (can_wait_for_end(suspect) || (crate && waits(judge)))) {
		hold(judge, suspect);
	} else if (strstr(suspect->path.text, "/.git/")) {
		refuse_suspect(round, suspect);
	} else {
		ask_history(round, suspect);
	}
}

static void judge_file(struct round *round, struct folder *folder, struct file *file)
{
	struct suspect suspect;
	suspect_describe(round->judge, &suspect, folder, file);
	const struct entry *old = suspect.old ? &suspect.old->entry : NULL;
	if (!is_in_reach(round->judge, suspect.path.text, &file->entry) ||
	    S_ISSOCK(file->entry.mode) ||
	    (old && entry_is_same(old, &file->entry) &&
	     !(old->flags & ENTRY_RACY && old->flags & ENTRY_KEPT))) {
		file->entry.flags |= ENTRY_PASSED;
		return;
	}

	suspect.is_open = suspect_is_open_for_writing(&suspect);
	int status =
		pool_note(&round->pool, suspect_read(round->judge, &suspect), suspect.path.text);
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
		suspect_describe(judge, &suspect, (struct folder *)questions[i].folder,
				 (struct file *)questions[i].file);
		suspect.content = questions[i].content;
		suspect.is_read = true;
		suspect.is_open = suspect_is_open_for_writing(&suspect);
		if (questions[i].is_held) {
			suspect_remember(judge, &suspect);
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
	suspect_forget_versions(judge);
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
	judge->is_waiting = false;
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
