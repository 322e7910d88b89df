/*
 * A saved record is a line with the version, an entry that holds the label and the time, and the
 * changes. Each is its flags, the old entry with the path, and the new one with the git folder.
 */
#include "workspace/record.h"

#include "base/fd.h"
#include "base/path.h"

#define MARK_LEAD "hutch record "
#define MARK MARK_LEAD "1\n"
#define NONE "-" /* since a name can't be empty */

void record_free(struct record *record)
{
	pool_free(&record->pool);
	text_free(&record->text);
	*record = (struct record){ 0 };
}

static void append(struct record *record, const struct path_change *change)
{
	struct path_change *changes =
		pool_grow(&record->pool, record->changes, record->count, sizeof(*change));
	if (!changes)
		return;
	changes[record->count++] = *change;
	record->changes = changes;
}

void record_add(struct record *record, struct path_change change)
{
	change.path = pool_string(&record->pool, change.path);
	if (change.git_dir)
		change.git_dir = pool_string(&record->pool, change.git_dir);
	append(record, &change);
}

static bool read_change(struct cursor *in, struct path_change *change)
{
	if (!cursor_number(in, 1, &change->flags) ||
	    !(change->path = entry_read(in, &change->old)) ||
	    !(change->git_dir = entry_read(in, &change->new)))
		return false;
	if (same(change->git_dir, NONE))
		change->git_dir = NULL;
	return path_is_clean(change->path) &&
	       (!change->git_dir ||
		(path_is_clean(change->git_dir) && path_within(change->path, change->git_dir)));
}

int record_unpack(struct record *record, struct text *text)
{
	*record = (struct record){ .text = *text };
	*text = (struct text){ 0 };
	const char *start = text_string(&record->text);
	if (labelled_number(start, MARK_LEAD) > RECORD_FORMAT_VERSION)
		return -EPROTO;

	struct cursor in = cursor_over(start, record->text.size);
	struct entry head;
	if (!cursor_skip(&in, MARK) || !(record->label = entry_read(&in, &head)))
		return -EINVAL;
	record->time_ns = head.ctime_ns;
	record->is_whole = head.links;
	for (uint64_t i = 0; i < head.size; i++) {
		struct path_change change;
		if (!read_change(&in, &change))
			return -EINVAL;
		append(record, &change);
	}
	if (record->pool.failed)
		return -ENOMEM;
	return in.left > 0 ? -EINVAL : 0;
}

void record_pack(const struct record *record, struct text *out)
{
	text_put(out, MARK);
	entry_write((struct entry){ .size = record->count,
				    .ctime_ns = record->time_ns,
				    .links = record->is_whole },
		    record->label && record->label[0] ? record->label : NONE, out);
	for (size_t i = 0; i < record->count; i++) {
		const struct path_change *change = &record->changes[i];
		text_put_number(out, change->flags, 1);
		entry_write(change->old, change->path, out);
		entry_write(change->new, change->git_dir ?: NONE, out);
	}
	out->failed |= record->pool.failed;
}

int record_load(struct record *record, const struct store *store, const char *kind, uint64_t id,
		struct error *err)
{
	const struct store_name name = store_name(kind, id);
	AUTO_TEXT struct text text = { 0 };
	if (store_load(store, name.text, &text, err) < 0)
		return err->code;
	return store_blame(store, name.text, record_unpack(record, &text), err);
}

int record_save(const struct record *record, const struct store *store, const char *kind,
		uint64_t id, struct error *err)
{
	AUTO_TEXT struct text text = { 0 };
	record_pack(record, &text);
	return store_save(store, store_name(kind, id).text, &text, err);
}

size_t record_count_files(const struct record *record)
{
	size_t count = 0;
	for (size_t i = 0; i < record->count; i++)
		count += !record->changes[i].git_dir && !path_change_is_folder(&record->changes[i]);
	return count;
}
