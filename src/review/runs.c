#include "review/runs.h"

#include <inttypes.h>

#include "base/path.h"
#include "cli/cli.h"
#include "plan/places.h"

#define LABEL_SHOWN_BYTES 60
#define LEFT_OUT_NAMED_MAX 12

int runs_open(struct invocation *call, struct workspace *workspace, const char *folder,
	      enum others others, struct error *err)
{
	folder = folder ?: places_cwd(&call->pool) ?: "/";
	int status = workspace_find(workspace, call->store, folder, err);
	if (status == -ENOENT)
		return fail_saying(err, status,
				   "there is no checkpoint of %s: no run has been there lately",
				   folder);
	if (status < 0 || workspace_checkpoint(workspace, others, err) < 0)
		return err->code;
	const struct strings *parts = &workspace->findings.parts;
	for (size_t i = 0; i + FINDING_PARTS <= parts->count; i += FINDING_PARTS)
		cli_say(pool_printf(&call->pool, "from an earlier run: %s", parts->items[i + 2]));
	findings_free(&workspace->findings);
	return 0;
}

uint64_t runs_find_last(struct store *store, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const uint64_t *first = store_list(store, &pool, STORE_RUNS, err), *id = first;
	while (id && *id)
		id++;
	while (id && id-- > first) {
		AUTO_RECORD struct record undone = { 0 };
		int status = record_load(&undone, store, STORE_UNDONE, *id, err);
		if (status < 0 && status != -ENOENT)
			return 0;
		err->code = 0;
		if (!undone.is_whole)
			return *id;
	}
	err->code = first ? 0 : err->code;
	return 0;
}

int runs_choose(struct invocation *call, const struct record *record, struct strings *paths,
		struct error *err)
{
	for (size_t i = 0; i < call->paths.count; i++) {
		const char *path;
		if (places_absolute(&call->pool, call->paths.items[i], &path, err) < 0)
			return err->code;
		strings_add(&call->pool, paths, path = path_clean(&call->pool, path));
		size_t at = 0;
		while (at < record->count && ((record->changes[at].flags & CHANGE_LEFT_OUT) ||
					      !path_within(record->changes[at].path, path)))
			at++;
		if (at == record->count)
			return refuse(
				err,
				"the checkpoint has no change to %s from %s. To see those that it has: hutch diff --stat",
				call->paths.items[i], runs_describe(&call->pool, record));
	}
	return pool_check(&call->pool, err);
}

const char *runs_name(struct pool *pool, const char *path)
{
	const char *below = path_below(path, places_cwd(pool) ?: "/");
	if (!below)
		return path;
	return below[0] ? below : ".";
}

const char *runs_describe(struct pool *pool, const struct record *record)
{
	size_t size = min_u64(strcspn(record->label, "\n"), LABEL_SHOWN_BYTES);
	while (size > 0 && (record->label[size] & 0xc0) == 0x80)
		size--;
	return pool_printf(pool, "`%.*s%s` (%s)", (int)size, record->label,
			   record->label[size] ? "..." : "",
			   sandboxes_spell_age(pool, record->time_ns / NS_PER_MS));
}

const char *runs_list_left_out(struct pool *pool, const struct record *record)
{
	AUTO_TEXT struct text list = { 0 };
	size_t count = 0;
	for (int has_changed = 1; has_changed >= 0; has_changed--) {
		for (const struct path_change *change = record->changes;
		     change < record->changes + record->count; change++) {
			uint64_t old = change->old.size, new = change->new.size;
			if (!(change->flags & CHANGE_LEFT_OUT) || (old != new) != has_changed ||
			    count++ >= LEFT_OUT_NAMED_MAX)
				continue;
			text_printf(&list, "%s%s", list.size ? ", " : "",
				    runs_name(pool, change->path));
			if (has_changed)
				text_printf(&list, " (from %" PRIu64 " files to %" PRIu64 ")", old,
					    new);
		}
	}
	if (count > LEFT_OUT_NAMED_MAX)
		text_printf(&list, " and %zu more", count - LEFT_OUT_NAMED_MAX);
	return count > 0 ? pool_text(pool, &list) : NULL;
}
