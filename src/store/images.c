#include "store/images.h"

#include <sha2.h>

#include "base/fd.h"
#include "store/lowers.h"

#define RECORD_BYTES_MAX (8 * MIB)

static const struct {
	const char *key;
	size_t offset;
} FIELDS[] = {
	{ "name", offsetof(struct image_record, name) },
	{ "id", offsetof(struct image_record, id) },
	{ "digest", offsetof(struct image_record, digest) },
	{ "platform", offsetof(struct image_record, platform) },
	{ "stamp", offsetof(struct image_record, stamp) },
	{ "added", offsetof(struct image_record, added) },
};

static const char **field(const struct image_record *record, size_t index)
{
	return (const char **)((const char *)record + FIELDS[index].offset);
}

const char *images_folder(struct pool *pool, const char *store, const struct ids *ids)
{
	return pool_printf(pool, "%s/images/%s", store, ids_tag(pool, ids));
}

const char *images_record_path(struct pool *pool, const char *name)
{
	char digits[SHA256_DIGEST_STRING_LENGTH];
	return pool_printf(pool, IMAGES_NAMES "/%s",
			   SHA256Data((const uint8_t *)name, strlen(name), digits));
}

static void get_list(struct pool *pool, const json_t *records, const char *key,
		     struct strings *list)
{
	for (const char *item;
	     !pool->failed &&
	     (item = records_get(records, pool_printf(pool, "%s %zu", key, list->count)));)
		strings_add(pool, list, pool_string(pool, item));
}

static void set_list(struct pool *pool, json_t *records, const char *key,
		     const struct strings *list)
{
	for (size_t i = 0; i < list->count; i++)
		records_set(pool, records, pool_printf(pool, "%s %zu", key, i), list->items[i]);
}

static bool is_sound(const struct image_record *record)
{
	for (size_t i = 0; i < record->layers.count; i++)
		if (strchr("./", record->layers.items[i][0]) ||
		    strchr(record->layers.items[i], '/'))
			return false;
	return record->name[0] && record->layers.count > 0 && record->layers.count <= LOWERS_MAX;
}

int images_parse(struct pool *pool, const struct text *text, struct image_record *record,
		 struct error *err)
{
	*record = (struct image_record){ 0 };
	json_t *records = records_parse(text, err);
	if (!records)
		return -EINVAL;
	bool is_known = same(json_text(records, "format"), IMAGES_FORMAT_VERSION);
	for (size_t i = 0; i < COUNT_OF(FIELDS); i++)
		*field(record, i) = pool_string(pool, json_text(records, FIELDS[i].key));
	get_list(pool, records, "layer", &record->layers);
	get_list(pool, records, "env", &record->env);
	json_decref(records);
	if (!is_known)
		return refuse(err, "another version of hutch wrote it");
	if (pool_check(pool, err) < 0)
		return err->code;
	return is_sound(record) ? 0 : refuse(err, "it is damaged");
}

int images_load(struct pool *pool, int folder_fd, const char *path, struct image_record *record,
		struct error *err)
{
	AUTO_TEXT struct text text = { 0 };
	int status = read_exact(folder_fd, path, RECORD_BYTES_MAX, &text);
	if (status < 0)
		return fail(err, status, "read %s", path);
	return images_parse(pool, &text, record, err) < 0 ? error_prefix(err, "the record %s", path)
							  : 0;
}

int images_save(int folder_fd, const char *name, const struct image_record *record,
		struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	json_t *records = json_object();
	records_set(&pool, records, "format", IMAGES_FORMAT_VERSION);
	for (size_t i = 0; i < COUNT_OF(FIELDS); i++)
		records_set(&pool, records, FIELDS[i].key, *field(record, i) ?: "");
	set_list(&pool, records, "layer", &record->layers);
	set_list(&pool, records, "env", &record->env);
	int status = pool_check(&pool, err) ?: records_save(folder_fd, name, records, false, err);
	json_decref(records);
	return status;
}
