#include "workspace/workspace.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/lists.h"
#include "base/path.h"
#include "workspace/expiry.h"
#include "workspace/judge.h"
#include "workspace/trusted.h"

#define UNREPORTED_MARK "hutch findings 1\n"

void workspace_close(struct workspace *workspace)
{
	survey_close(&workspace->survey);
	run_close(&workspace->run);
	findings_free(&workspace->findings);
	*workspace = WORKSPACE_CLOSED;
}

struct strings workspace_places(struct pool *pool, const char *state_folder)
{
	struct strings places = { 0 };
	strings_add(pool, &places, state_folder);
	strings_add(pool, &places, pool_printf(pool, "/var/tmp/hutch-state-%u", geteuid()));
	strings_add(pool, &places, pool_printf(pool, "/tmp/hutch-state-%u", geteuid()));
	return places;
}

static bool is_unusable(int status)
{
	return status == -EACCES || status == -EPERM || status == -EROFS || status == -ENOTDIR ||
	       status == -ENOENT || status == -ELOOP;
}

/* Anyone could have made a folder of that name in /tmp. */
static int open_in_temp(struct store *store, const char *place, const char *top, bool creates)
{
	struct stat st;
	if (creates)
		mkdir(place, 0700);
	if (lstat(place, &st) < 0 || !S_ISDIR(st.st_mode) || st.st_uid != geteuid())
		return -ENOENT;
	return store_open(store, place, top, creates, &(struct error){ 0 });
}

int workspace_open_store(struct workspace *workspace, const char *state_folder, const char *top,
			 bool creates, struct error *err)
{
	struct store *store = &workspace->survey.store;
	int status = store_open(store, state_folder, top, creates, err);
	if (status == 0 && creates && faccessat(store->fd, ".", W_OK, AT_EACCESS) < 0)
		status = fail(err, -errno, "write in %s", store->path);

	AUTO_POOL struct pool pool = { 0 };
	const struct strings places =
		is_unusable(status) ? workspace_places(&pool, state_folder) : (struct strings){ 0 };
	for (size_t i = 1; status < 0 && i < places.count; i++) {
		store_close(store);
		if (open_in_temp(store, places.items[i], top, creates) == 0)
			status = 0;
	}
	if (status < 0)
		store_close(store);
	return status;
}

int workspace_find(struct workspace *workspace, const char *state_folder, const char *folder,
		   struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct survey *survey = &workspace->survey;
	int status;
	while (is_unusable(status = workspace_open_store(workspace, state_folder, folder, false,
							 err)) &&
	       strlen(folder) > 1)
		folder = path_parent(&pool, folder);
	if (status < 0)
		return is_unusable(status) ? (err->code = -ENOENT) : status;
	survey->keeps = true;
	if (survey_load(survey, err) < 0)
		return err->code;
	FOR_EACH_FOLDER (skipped, &survey->manifest)
		if (folder_has(skipped, ENTRY_SKIPPED) && !(skipped->root->flags & ROOT_SHALLOW))
			strings_add(&survey->store.pool, &survey->skipped,
				    pool_string(&survey->store.pool, skipped->path));
	return pool_check(&survey->store.pool, err) ?: survey_set_roots(survey, NULL, NULL, err);
}

static int update(struct workspace *workspace, struct error *err)
{
	if (survey_update(&workspace->survey, true, err) < 0)
		return err->code;
	survey_attribute(&workspace->survey, NULL, NULL);
	return 0;
}

int workspace_look(struct workspace *workspace, struct error *err)
{
	return update(workspace, err) ?: named_update(workspace, err);
}

int workspace_compare(struct workspace *workspace, const struct run *run, struct record *record,
		      struct error *err)
{
	const struct survey *survey = &workspace->survey;
	record->label = pool_string(&record->pool, strings_first(&run->lists[RUN_LABEL]) ?: "");
	record->time_ns = (int64_t)min_u64((uint64_t)clock_real_ns(), (uint64_t)run->ended_ns);
	if (run->baseline == survey->manifest_id || !run_can_write(run))
		return 0;
	AUTO_MANIFEST struct manifest before = { 0 };
	if (store_load_manifest(&survey->store, store_name(STORE_MANIFEST, run->baseline).text,
				&before, err) < 0)
		return err->code;
	record_compare(record, &survey->store, run, &before, &survey->manifest);
	return pool_check(&record->pool, err);
}

static int move_baseline(struct workspace *workspace, struct run *run, struct error *err)
{
	if (run->baseline == workspace->survey.manifest_id)
		return 0;
	run->baseline = workspace->survey.manifest_id;
	run->fingerprint = judge_fingerprint(&workspace->survey.manifest);
	int status = run_write_baseline(run);
	return status < 0 ? fail(err, status, "write in %s", workspace->survey.store.path) : 0;
}

int workspace_record(struct workspace *workspace, struct run *run, const char *label,
		     struct error *err)
{
	struct store *store = &workspace->survey.store;
	AUTO_RECORD struct record record = { 0 };
	if (workspace_compare(workspace, run, &record, err) < 0)
		return err->code;
	record.label = label ?: record.label;
	if (record.count > 0 &&
	    record_save(&record, store, STORE_RUNS, store_new_id(store), err) < 0)
		return err->code;
	if (run == &workspace->run)
		workspace->findings.changed_files += record_count_files(&record);
	return move_baseline(workspace, run, err);
}

/* Nothing that another run has planted may join a checkpoint as the user's own. */
static int judge_other(struct workspace *workspace, struct run *run, struct error *err)
{
	AUTO_JUDGE struct judge judge = { workspace, run, .is_final = !run_is_live(run) };
	if (run->baseline == workspace->survey.manifest_id && !workspace->survey.has_changed)
		return 0;
	judge_forget(&workspace->survey.manifest);
	int status = judge_settle(&judge, err);
	judge_forget(&workspace->survey.manifest);
	return status;
}

static int record_other(struct workspace *workspace, struct run *run, enum others others,
			struct error *err)
{
	int status = 0;
	if (others == OTHERS_ADOPT && run_is_live(run))
		status = move_baseline(workspace, run, err);
	else if (others != OTHERS_JUDGE || !run_is_live(run))
		status = workspace_record(workspace, run, NULL, err);
	if (status == 0 && !run_is_live(run))
		run_remove(run, &workspace->survey.store);
	return status;
}

/* A crash of the machine may have damaged a run's files, which must not block all that follow. */
static int visit_others(struct workspace *workspace, const uint64_t *ids, bool records,
			enum others others, struct error *err)
{
	for (; *ids; ids++) {
		AUTO_RUN struct run run = RUN_CLOSED;
		int status = run_open(&run, &workspace->survey.store, *ids, err);
		if (status == 0)
			status = records ? record_other(workspace, &run, others, err)
					 : judge_other(workspace, &run, err);
		/* A run whose command never started removes its file. */
		if (status == 0 || run.fd == -ENOENT)
			continue;
		if ((status != -EINVAL && status != -ENOENT) || run_is_live(&run))
			return status;
		if (run_can_write(&run))
			findings_add(
				&workspace->findings, ACTION_REPORTED, workspace->survey.store.top,
				"an earlier run was cut off, and can't be checked or undone (%s). Look over %s",
				err->text, workspace->survey.store.top);
		run_remove(&run, &workspace->survey.store);
	}
	return 0;
}

void workspace_take_unreported(struct workspace *workspace)
{
	struct findings *findings = &workspace->findings;
	AUTO_TEXT struct text text = { 0 };
	if (read_exact(workspace->survey.store.fd, STORE_UNREPORTED, LISTS_BYTES_MAX, &text) < 0)
		return;
	char *entries = (char *)after_prefix(text_string(&text), UNREPORTED_MARK);
	struct strings parts = { 0 };
	if (entries)
		lists_unpack(&findings->pool,
			     &(struct text){ entries, text.size - strlen(UNREPORTED_MARK) }, &parts,
			     1);
	for (size_t i = 0; i + FINDING_PARTS <= parts.count; i += FINDING_PARTS)
		findings_add(findings, action_parse(parts.items[i]), parts.items[i + 1], "%s",
			     parts.items[i + 2]);
	unlinkat(workspace->survey.store.fd, STORE_UNREPORTED, 0);
}

void workspace_save_unreported(struct workspace *workspace)
{
	AUTO_TEXT struct text text = { 0 };
	workspace_take_unreported(workspace);
	text_put(&text, UNREPORTED_MARK);
	lists_pack(&workspace->findings.parts, 1, &text);
	if (workspace->findings.parts.count > 0)
		store_save(&workspace->survey.store, STORE_UNREPORTED, &text, &(struct error){ 0 });
}

static bool any_can_write(const struct store *store, const uint64_t *ids)
{
	for (; *ids; ids++) {
		AUTO_RUN struct run run = RUN_CLOSED;
		if (run_open(&run, store, *ids, &(struct error){ 0 }) < 0 || run_can_write(&run))
			return true;
	}
	return false;
}

int workspace_checkpoint(struct workspace *workspace, enum others others, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct survey *survey = &workspace->survey;
	const uint64_t *ids = store_list(&survey->store, &pool, STORE_RUNNING, err);
	if (!ids)
		return err->code;

	/* While another run is at work, what it has deleted or grown must not leave the checkpoint.
	 */
	survey->is_during_run = *ids != 0;
	survey->keeps = survey->keeps || any_can_write(&survey->store, ids);
	int status = update(workspace, err);
	if (status == 0 && survey->is_during_run)
		status = contents_read(survey, survey->keeps, err)
				 ?: visit_others(workspace, ids, false, others, err);
	if (status < 0 || named_update(workspace, err) < 0 ||
	    (survey->has_changed && trusted_update(survey, err) < 0) ||
	    survey_save(survey, err) < 0 || visit_others(workspace, ids, true, others, err) < 0)
		return err->code;
	workspace_take_unreported(workspace);
	return 0;
}

int workspace_begin(struct workspace *workspace, struct error *err)
{
	struct survey *survey = &workspace->survey;
	workspace->run.baseline = survey->manifest_id;
	workspace->run.fingerprint = judge_fingerprint(&survey->manifest);
	if (run_create(&workspace->run, &survey->store, err) < 0)
		return err->code;
	FOR_EACH_FOLDER (folder, &survey->manifest)
		if (folder_has(folder, ENTRY_NEW))
			folder->entry.flags ^= ENTRY_NEW;
	survey->is_during_run = true;
	survey->is_cancelled = NULL;
	store_unlock(&survey->store);
	return 0;
}
