/* Decides what an undo does with each path, by comparing three states: old, new, and now. */
#include <stdlib.h>

#include "base/path.h"
#include "changes/libgit2/client.h"
#include "changes/revert.h"
#include "changes/review.h"
#include "workspace/git/lines.h"
#include "workspace/git/repo.h"

/* What lies behind a link, or is of the other kind, counts as not there. */
static int look(const struct path_change *change, struct entry *now)
{
	struct stat st;
	int status = stat_exact(AT_FDCWD, change->path, &st);
	*now = status == 0 && S_ISDIR(st.st_mode) == path_change_is_folder(change)
		       ? entry_of(&st)
		       : (struct entry){ 0 };
	return status == -ENOENT || status == -ENOTDIR || status == -ELOOP ? 0 : status;
}

static int read_now(const struct path_change *change, size_t limit, struct text *text)
{
	return tree_read(AT_FDCWD, change->path, limit, text);
}

static bool has_content(const struct store *store, const struct revert_step *step,
			const struct entry *side)
{
	const struct entry *now = &step->now;
	if ((now->mode ^ side->mode) & S_IFMT)
		return false;
	if (!entry_has_content(now) || !(side->flags & ENTRY_KEPT))
		return !entry_has_content(now) || entry_is_same(now, side);
	if (S_ISREG(now->mode) && path_change_role(step->source) != GIT_FILE_INDEX) {
		AUTO_CLOSE int fd = now->size == side->content.size
					    ? open_regular(AT_FDCWD, step->source->path, O_RDONLY)
					    : -1;
		return fd >= 0 && store_holds(store, side->content, fd, 0);
	}
	AUTO_TEXT struct text one = { 0 }, other = { 0 };
	return read_now(step->source, GITREPO_INDEX_BYTES_MAX, &one) == 0 &&
	       store_read(store, side, GITREPO_INDEX_BYTES_MAX, &other) == 0 &&
	       (same_text(&one, &other) ||
		(S_ISREG(now->mode) && compare_indexes(&one, &other, side == &step->source->old)));
}

/* The side's content, which is known to be the file's, with the file's mode. */
static void take_content(struct entry *now, const struct entry *side)
{
	now->content = side->content;
	now->flags = side->flags & ENTRY_KEPT;
}

static const char *read_ref(struct revert *revert, const struct entry *entry)
{
	AUTO_TEXT struct text text = { 0 };
	store_read(&revert->workspace->survey.store, entry, PATH_MAX, &text);
	return gitlines_ref(&revert->pool, text_string(&text)) ?: "";
}

/* As the list is now; or with `after_run`, as the run left it, if it changed that. */
static const char *find_packed(struct revert *revert, const struct path_change *change,
			       bool after_run)
{
	struct pool *pool = &revert->pool;
	const char *path = path_join(pool, change->git_dir, "packed-refs"),
		   *key = pool_printf(pool, "%d%s", after_run, path);
	if (!json_object_get(revert->packed_refs, key)) {
		const json_t *place = json_object_get(revert->places, path);
		AUTO_TEXT struct text list = { 0 };
		if (!after_run)
			read_exact(AT_FDCWD, path, SURVEY_READ_BYTES_MAX, &list);
		else if (place)
			store_read(&revert->workspace->survey.store,
				   &revert->source->changes[json_integer_value(place)].new,
				   SURVEY_READ_BYTES_MAX, &list);
		json_object_set_new_nocheck(revert->packed_refs, key,
					    gitlines_packed(pool, text_string(&list)));
	}
	return records_get(json_object_get(revert->packed_refs, key),
			   path_below(change->path, change->git_dir));
}

/* A ref with no file of its own may be packed, and the user may have moved it. Returns whether the
 * step is decided. */
static bool plan_packed_ref(struct revert *revert, struct revert_step *step)
{
	const struct path_change *change = step->source;
	const char *now = !step->now.mode && path_change_role(change) == GIT_FILE_REF
				  ? find_packed(revert, change, false)
				  : NULL;
	if (!now)
		return false;
	const char *new = change->new.mode ? read_ref(revert, &change->new)
					   : find_packed(revert, change, true);
	bool is_as_left = same(now, new ?: "") || same(now, read_ref(revert, &change->old));
	if (!change->old.mode && !is_as_left)
		return false;
	step->action = change->old.mode && is_as_left ? REVERT_CHANGE : REVERT_CONFLICT;
	return true;
}

static bool is_text(const struct text *text)
{
	return strlen(text_string(text)) == text->size;
}

static int plan_merge(struct revert *revert, struct revert_step *step, struct error *err)
{
	struct store *store = &revert->workspace->survey.store;
	const struct path_change *change = step->source;
	AUTO_TEXT struct text old = { 0 }, new = { 0 }, now = { 0 }, merged = { 0 };
	step->action = REVERT_CONFLICT;
	if (change->git_dir || !S_ISREG(change->old.mode) || !S_ISREG(change->new.mode) ||
	    !S_ISREG(step->now.mode) ||
	    store_read(store, &change->old, SURVEY_READ_BYTES_MAX, &old) < 0 ||
	    store_read(store, &change->new, SURVEY_READ_BYTES_MAX, &new) < 0 ||
	    read_now(change, SURVEY_READ_BYTES_MAX, &now) < 0)
		return 0;

	if (same_text(&old, &new))
		text_add(&merged, text_string(&now), now.size);
	else if (!is_text(&old) || !is_text(&new) || !is_text(&now) ||
		 !libgit2_merge(&new, &now, &old, &merged))
		return libgit2_check(err);
	step->action = same_text(&merged, &now) && step->target.mode == step->now.mode
			       ? REVERT_NOTHING
			       : REVERT_MERGE;
	if (step->action == REVERT_NOTHING)
		return 0;
	return store_add(store, &now, &step->now, err)
		       ?: store_add(store, &merged, &step->target, err);
}

static const char *key_of(struct pool *pool, const struct path_change *change)
{
	return pool_printf(pool, "%s%s", change->path, path_change_is_folder(change) ? "/" : "");
}

/* Maps the key of each change to its index. */
static json_t *index_changes(struct pool *pool, const struct record *record)
{
	json_t *places = json_object();
	for (size_t i = 0; record && i < record->count; i++)
		pool->failed |=
			json_object_set_new_nocheck(places, key_of(pool, &record->changes[i]),
						    json_integer((json_int_t)i)) < 0;
	return places;
}

static int plan_file(struct revert *revert, struct revert_step *step,
		     const struct path_change *earlier, struct error *err)
{
	const struct store *store = &revert->workspace->survey.store;
	const struct entry *old = &step->source->old, *new = &step->source->new;
	bool can_restore = !entry_has_content(old) ||
			   (old->flags & (ENTRY_KEPT | ENTRY_SUSPECT)) == ENTRY_KEPT;
	if (plan_packed_ref(revert, step))
		return 0;
	if (has_content(store, step, old) && (can_restore || step->now.mode == step->target.mode)) {
		take_content(&step->now, old);
		step->action = step->now.mode == step->target.mode ? REVERT_NOTHING : REVERT_CHANGE;
	} else if (!can_restore) {
		step->action = REVERT_NOT_KEPT;
	} else if (has_content(store, step, new)) {
		/* It may be the user's only copy, which the run has moved. */
		bool is_only_copy = entry_has_content(new) && !(new->flags &ENTRY_KEPT);
		take_content(&step->now, new);
		step->action = is_only_copy && !old->mode ? REVERT_NOT_KEPT : REVERT_CHANGE;
	} else if (!earlier || !has_content(store, step, &earlier->new)) {
		return plan_merge(revert, step, err);
	}
	return 0;
}

static int plan_step(struct revert *revert, struct revert_step *step,
		     const struct path_change *earlier, struct error *err)
{
	const struct path_change *change = step->source;
	int status = look(change, &step->now);
	if (status < 0)
		return fail(err, status, "inspect %s", change->path);

	/* A mode that the user has set since stays. */
	step->target = change->old;
	if (step->now.mode != change->new.mode && !((step->now.mode ^ change->old.mode) & S_IFMT) &&
	    !((step->now.mode ^ change->new.mode) & S_IFMT))
		step->target.mode = step->now.mode;
	if (!path_change_is_folder(change))
		return plan_file(revert, step, earlier, err);
	if (step->now.mode != step->target.mode && (step->now.mode || !change->new.mode))
		step->action = REVERT_CHANGE;
	return 0;
}

static int compare_steps(const void *a, const void *b)
{
	return path_compare(((const struct revert_step *)a)->source->path,
			    ((const struct revert_step *)b)->source->path);
}

int revert_plan(struct revert *revert, struct error *err)
{
	struct pool *pool = &revert->pool;
	const struct record *source = revert->source;
	json_t *earlier = index_changes(pool, revert->earlier);
	revert->places = index_changes(pool, source);
	revert->packed_refs = json_object();
	revert->steps = pool_alloc(pool, source->count * sizeof(struct revert_step));
	int status = pool_check(pool, err);
	for (const struct path_change *change = source->changes;
	     status == 0 && change < source->changes + source->count; change++) {
		if ((change->flags & CHANGE_LEFT_OUT) ||
		    (revert->paths.count > 0 && !path_holder(change->path, &revert->paths)))
			continue;
		const json_t *place =
			revert->earlier ? json_object_get(earlier, key_of(pool, change)) : NULL;
		struct revert_step *step = &revert->steps[revert->count++];
		step->source = change;
		status = plan_step(
			revert, step,
			place ? &revert->earlier->changes[json_integer_value(place)] : NULL, err);
	}
	if (status == 0) {
		qsort(revert->steps, revert->count, sizeof(struct revert_step), compare_steps);
		revert_protect(revert);
	}
	json_decref(revert->places);
	json_decref(revert->packed_refs);
	json_decref(earlier);
	return status ?: pool_check(pool, err);
}

void revert_describe(const struct revert *revert, struct record *record)
{
	for (const struct revert_step *step = revert->steps; step < revert->steps + revert->count;
	     step++)
		if (revert_step_acts(step))
			record_add(record, (struct path_change){
						   step->source->path, step->source->git_dir,
						   step->now, step->target, step->source->flags });
	json_t *places = index_changes(&record->pool, record);
	for (size_t i = 0; revert->earlier && i < revert->earlier->count; i++) {
		const struct path_change *earlier = &revert->earlier->changes[i];
		const json_t *place = json_object_get(places, key_of(&record->pool, earlier));

		/* A folder is made in one step, and gets its mode in another. */
		if (!place)
			record_add(record, *earlier);
		else if (path_change_is_folder(earlier))
			record->changes[json_integer_value(place)].old = earlier->old;
	}
	json_decref(places);
}
