#include "base/records.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"

#define SPELL(number) #number
#define MARK_OF(version) MARK_LEAD SPELL(version) "\n"
#define MARK_LEAD "hutch records "
#define MARK MARK_OF(RECORDS_FORMAT_VERSION)

json_t *records_parse(const struct text *text, struct error *err)
{
	const char *start = text_string(text), *end = start + text->size,
		   *at = after_prefix(start, MARK);
	AUTO_POOL struct pool pool = { 0 };
	json_t *records = json_object();
	while (at && at + strlen(at) < end) {
		const char *key = at, *value = key + strlen(key) + 1;
		at = key[0] && value + strlen(value) < end ? value + strlen(value) + 1 : NULL;
		records_set(&pool, records, key, value);
	}
	if (at && same(at, MARK) && pool_check(&pool, err) == 0)
		return records;
	json_decref(records);
	if (!pool.failed)
		refuse(err, labelled_number(start, MARK_LEAD) > RECORDS_FORMAT_VERSION
				    ? "a later version of hutch wrote it"
				    : "it is damaged");
	return NULL;
}

json_t *records_load(int folder_fd, const char *name, struct error *err)
{
	AUTO_TEXT struct text text = { 0 };
	int status = read_exact(folder_fd, name, RECORDS_BYTES_MAX, &text);
	if (status < 0) {
		fail(err, status, "read %s", name);
		return status == -ENOENT ? json_object() : NULL;
	}
	json_t *records = records_parse(&text, err);
	if (!records)
		error_prefix(err, "its file '%s'", name);
	return records;
}

void records_write(json_t *records, struct text *out)
{
	const char *key;
	json_t *value;
	text_put(out, MARK);
	json_object_foreach (records, key, value) {
		text_add(out, key, strlen(key) + 1);
		text_add(out, json_string_value(value), json_string_length(value) + 1);
	}
	text_put(out, MARK);
}

int records_save(int folder_fd, const char *name, json_t *records, bool is_durable,
		 struct error *err)
{
	AUTO_TEXT struct text text = { 0 };
	records_write(records, &text);
	char draft[NAME_MAX];
	snprintf(draft, sizeof(draft), "%s.new", name);
	AUTO_CLOSE int fd =
		text.failed ? -ENOMEM : create_exact(folder_fd, draft, O_WRONLY | O_TRUNC, 0600);
	int status = fd < 0 ? fd : write_all(fd, text.data, text.size);
	if (status == 0 &&
	    ((is_durable && fsync(fd) < 0) || renameat(folder_fd, draft, folder_fd, name) < 0))
		status = -errno;
	return status < 0 ? fail(err, status, "write '%s' in hutch's state folder", name) : 0;
}

const char *records_get(const json_t *records, const char *key)
{
	return json_string_value(json_object_get(records, key));
}

void records_set(struct pool *pool, json_t *records, const char *key, const char *value)
{
	pool->failed |= json_object_set_new_nocheck(records, key, json_string_nocheck(value)) < 0;
}

void records_get_list(struct pool *pool, const json_t *records, const char *prefix,
		      struct strings *list)
{
	const char *item;
	for (size_t i = 0; (item = records_get(records, pool_printf(pool, "%s%zu", prefix, i)));
	     i++)
		strings_add(pool, list, pool_string(pool, item));
}

void records_set_list(struct pool *pool, json_t *records, const char *prefix,
		      const struct strings *list)
{
	for (size_t i = 0; i < list->count; i++)
		records_set(pool, records, pool_printf(pool, "%s%zu", prefix, i), list->items[i]);
}
