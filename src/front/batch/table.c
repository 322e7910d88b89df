#include "front/batch/table.h"

#include <sha2.h>
#include <unistd.h>

#include "front/batch/tempfile.h"

struct entry {
	char key[KEY_DIGITS];
	int64_t value;
};

struct key table_key(const char *label, const char *bytes, size_t size)
{
	SHA2_CTX context;
	char hex[SHA256_DIGEST_STRING_LENGTH];
	SHA256Init(&context);
	SHA256Update(&context, (const uint8_t *)label, strlen(label) + 1);
	SHA256Update(&context, (const uint8_t *)bytes, size);
	struct key key = { 0 };
	memcpy(key.text, SHA256End(&context, hex), KEY_DIGITS);
	return key;
}

int table_open(struct table *table, const char *folder, uint64_t keys_max)
{
	*table = (struct table){ tempfile_open(folder, &(struct error){ 0 }), 2 * keys_max + 1 };
	return table->fd < 0 ? table->fd : 0;
}

/* Returns the offset of the key's entry, or of the empty one where it belongs. */
static off_t find(const struct table *table, const struct key *key, struct entry *entry)
{
	uint64_t first = 0;
	for (size_t i = 0; i < 2 * sizeof(first); i++)
		first = first << 4 | (uint64_t)hex_value(key->text[i]);
	for (uint64_t i = 0; i < table->slots; i++) {
		off_t offset = (off_t)((first % table->slots + i) % table->slots * sizeof(*entry));
		*entry = (struct entry){ 0 };
		if (pread(table->fd, entry, sizeof(*entry), offset) < 0)
			return -errno;
		if (entry->value == 0 || memcmp(entry->key, key->text, KEY_DIGITS) == 0)
			return offset;
	}
	return -EOVERFLOW;
}

int64_t table_get(const struct table *table, const struct key *key)
{
	struct entry entry = { 0 };
	off_t offset = table->fd < 0 ? 0 : find(table, key, &entry);
	return offset < 0 ? offset : entry.value;
}

int table_put(const struct table *table, const struct key *key, int64_t value)
{
	struct entry entry;
	off_t offset = find(table, key, &entry);
	if (offset < 0)
		return (int)offset;
	memcpy(entry.key, key->text, KEY_DIGITS);
	entry.value = value;
	ssize_t size = pwrite(table->fd, &entry, sizeof(entry), offset);
	if (size < 0)
		return -errno;
	return size == sizeof(entry) ? 0 : -ENOSPC;
}
