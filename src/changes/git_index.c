#include "changes/git_index.h"

#include <sha1.h>
#include <stdlib.h>

#include "workspace/git/repo.h"

#define MODE_AT 24 /* within the stat data */
#define ENTRY_ALIGNMENT 8
#define PATH_SIZE_MASK 0xfff
#define FLAGS_EXTENDED 0x4000 /* two more bytes of flags follow */

static int compare_entries(const void *a, const void *b)
{
	const struct index_entry *one = a, *other = b;
	return strcmp(one->path, other->path)
		       ?: (int)(one->flags & INDEX_STAGE) - (int)(other->flags & INDEX_STAGE);
}

static struct object_id checksum(const char *bytes, size_t size)
{
	struct object_id sum;
	SHA1_CTX context;
	SHA1Init(&context);
	SHA1Update(&context, (const uint8_t *)bytes, size);
	SHA1Final(sum.bytes, &context);
	return sum;
}

/* `rest` follows the entries. An extension with no capital first changes what those mean. */
static bool has_valid_end(const struct text *bytes, struct cursor rest)
{
	struct object_id sum;
	while (rest.left > sizeof(sum.bytes)) {
		const unsigned char *name = cursor_take(&rest, 4);
		uint32_t size;
		if (name[0] < 'A' || name[0] > 'Z' || !cursor_number(&rest, 4, &size) ||
		    !cursor_take(&rest, size))
			return false;
	}
	if (rest.left < sizeof(sum.bytes))
		return false;
	memcpy(sum.bytes, rest.at, sizeof(sum.bytes));

	/* With index.skipHash, git writes zeros. */
	return object_id_is_same(sum, (struct object_id){ 0 }) ||
	       object_id_is_same(sum, checksum(bytes->data, bytes->size - sizeof(sum.bytes)));
}

void index_add(struct pool *pool, struct index *index, const struct index_entry *entry)
{
	struct index_entry *all = pool_grow(pool, index->entries, index->count, sizeof(*entry));
	if (all) {
		all[index->count++] = *entry;
		index->entries = all;
	}
}

const struct index *index_parse(struct pool *pool, const struct text *bytes)
{
	struct gitindex reader;
	struct index *index = pool_alloc(pool, sizeof(*index));
	int status = gitindex_start(&reader, text_string(bytes), bytes->size, GITINDEX_SHA1_BYTES);

	/* Version 4 abbreviates, so the paths can be much larger than the file. */
	size_t path_bytes = 0;
	while (!pool->failed && status >= 0 && (status = gitindex_next(&reader)) > 0) {
		struct index_entry entry = { .path = pool_string(pool, reader.path),
					     .entry.mode = reader.mode,
					     .flags = reader.flags };
		memcpy(entry.entry.id.bytes, reader.hash, GITINDEX_SHA1_BYTES);
		memcpy(entry.stat, reader.hash - INDEX_STAT_BYTES, INDEX_STAT_BYTES);
		path_bytes += reader.path_size;
		if (path_bytes > GITREPO_INDEX_BYTES_MAX || !reader.mode ||
		    (index->count > 0 &&
		     compare_entries(&index->entries[index->count - 1], &entry) >= 0))
			return NULL;
		index_add(pool, index, &entry);
	}
	return !pool->failed && status == 0 && has_valid_end(bytes, reader.in) ? index : NULL;
}

const struct index_entry *index_find(const struct index *index, const char *path)
{
	if (!index || index->count == 0)
		return NULL;
	const struct index_entry wanted = { .path = path };
	return bsearch(&wanted, index->entries, index->count, sizeof(wanted), compare_entries);
}

struct git_entry index_get(const struct index *index, const char *path)
{
	const struct index_entry *found = index_find(index, path);
	return found ? found->entry : (struct git_entry){ 0 };
}

bool index_has_conflicts(const struct index *index)
{
	for (size_t i = 0; i < index->count; i++)
		if (index->entries[i].flags & INDEX_STAGE)
			return true;
	return false;
}

static bool lies_beneath_file(const struct index *index, const char *path)
{
	AUTO_TEXT struct text folder = { 0 };
	text_put(&folder, path);
	for (char *slash; folder.data && (slash = strrchr(folder.data, '/'));) {
		*slash = '\0';
		if (index_find(index, folder.data))
			return true;
	}
	return folder.failed;
}

static void write_entry(const struct index_entry *entry, struct text *bytes)
{
	static const char ZEROS[ENTRY_ALIGNMENT] = { 0 };
	const size_t start = bytes->size, path_size = strlen(entry->path), after_mode = MODE_AT + 4;
	const uint32_t flags = entry->flags >> 16;
	text_add(bytes, (const char *)entry->stat, MODE_AT);
	text_put_number(bytes, entry->entry.mode, 4);
	text_add(bytes, (const char *)entry->stat + after_mode, INDEX_STAT_BYTES - after_mode);
	text_add(bytes, (const char *)entry->entry.id.bytes, GITINDEX_SHA1_BYTES);
	text_put_number(bytes, (flags & ~PATH_SIZE_MASK) | min_u64(path_size, PATH_SIZE_MASK), 2);
	if (flags & FLAGS_EXTENDED)
		text_put_number(bytes, entry->flags & UINT16_MAX, 2);
	text_add(bytes, entry->path, path_size);
	text_add(bytes, ZEROS, ENTRY_ALIGNMENT - (bytes->size - start) % ENTRY_ALIGNMENT);
}

/* It gets no extensions: the optional ones are caches, or records of resolved conflicts. */
bool index_write(struct index *index, struct text *bytes)
{
	bool is_extended = false;
	if (index->count > 0)
		qsort(index->entries, index->count, sizeof(*index->entries), compare_entries);
	for (size_t i = 0; i < index->count; i++) {
		const struct index_entry *entry = &index->entries[i];
		if ((i > 0 && compare_entries(entry - 1, entry) == 0) ||
		    lies_beneath_file(index, entry->path))
			return false;
		is_extended |= (entry->flags >> 16 & FLAGS_EXTENDED) != 0;
	}
	text_put(bytes, "DIRC");
	text_put_number(bytes, is_extended ? 3 : 2, 4);
	text_put_number(bytes, index->count, 4);
	for (size_t i = 0; i < index->count; i++)
		write_entry(&index->entries[i], bytes);
	struct object_id sum = checksum(text_string(bytes), bytes->size);
	text_add(bytes, (const char *)sum.bytes, sizeof(sum.bytes));
	return true;
}
