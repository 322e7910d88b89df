#include "workspace/git/index.h"

#include <errno.h>
#include <sha1.h>
#include <sha2.h>
#include <stdio.h>

#define BYTES_BEFORE_MODE 24
#define BYTES_AFTER_MODE 12
#define FLAG_EXTENDED 0x4000
#define ENTRY_ALIGNMENT 8

int gitindex_start(struct gitindex *index, const void *bytes, size_t size, size_t hash_size)
{
	index->in = cursor_over(bytes, size);
	index->hash_size = hash_size;
	index->path_size = 0;
	index->path[0] = '\0';
	bool valid = cursor_skip(&index->in, "DIRC") &&
		     cursor_number(&index->in, 4, &index->version) &&
		     cursor_number(&index->in, 4, &index->entries_left);
	return valid && index->version >= 2 && index->version <= 4 ? 0 : -EINVAL;
}

/* Version 4 starts each path with how many bytes to drop from the one before. */
static bool drop_suffix(struct gitindex *index)
{
	size_t count = 0;
	for (;;) {
		int byte = cursor_next(&index->in);
		if (byte == CURSOR_END)
			return false;
		count += (size_t)byte & 0x7f;
		if (count > index->path_size)
			return false;
		if (!(byte & 0x80))
			break;
		count = (count + 1) << 7;
	}
	index->path_size -= count;
	return true;
}

static bool read_path(struct gitindex *index)
{
	if (index->version < 4)
		index->path_size = 0;
	else if (!drop_suffix(index))
		return false;

	size_t size = strnlen((const char *)index->in.at, index->in.left);
	const unsigned char *bytes = cursor_take(&index->in, size + 1);
	if (!bytes || size >= sizeof(index->path) - index->path_size)
		return false;
	memcpy(index->path + index->path_size, bytes, size + 1);
	index->path_size += size;
	return true;
}

int gitindex_next(struct gitindex *index)
{
	if (index->entries_left == 0)
		return 0;
	index->entries_left--;

	struct cursor *in = &index->in;
	size_t left_before = in->left;
	uint32_t flags, extended = 0;
	if (!cursor_take(in, BYTES_BEFORE_MODE) || !cursor_number(in, 4, &index->mode) ||
	    !cursor_take(in, BYTES_AFTER_MODE))
		return -EINVAL;
	index->hash = cursor_take(in, index->hash_size);
	if (!index->hash || !cursor_number(in, 2, &flags) ||
	    ((flags & FLAG_EXTENDED) && !cursor_number(in, 2, &extended)) || !read_path(index))
		return -EINVAL;
	index->flags = flags << 16 | extended;

	size_t padding =
		(ENTRY_ALIGNMENT - (left_before - in->left) % ENTRY_ALIGNMENT) % ENTRY_ALIGNMENT;
	return index->version == 4 || cursor_take(in, padding) ? 1 : -EINVAL;
}

struct cursor gitindex_extension(const struct gitindex *index, const char *signature)
{
	struct cursor in = cursor_over(index->in.at, excess(index->in.left, index->hash_size));
	const unsigned char *name;
	uint32_t size;
	while ((name = cursor_take(&in, 4)) && cursor_number(&in, 4, &size)) {
		struct cursor content = cursor_split(&in, size);
		if (memcmp(name, signature, 4) == 0)
			return content;
	}
	return cursor_over("", 0);
}

void gitindex_hash(const char *content, size_t size, size_t hash_size, unsigned char *hash)
{
	char header[32];
	size_t header_size = (size_t)snprintf(header, sizeof(header), "blob %zu", size) + 1;

	if (hash_size == GITINDEX_SHA1_BYTES) {
		SHA1_CTX context;
		SHA1Init(&context);
		SHA1Update(&context, (const uint8_t *)header, header_size);
		SHA1Update(&context, (const uint8_t *)content, size);
		SHA1Final(hash, &context);
	} else {
		SHA2_CTX context;
		SHA256Init(&context);
		SHA256Update(&context, (const uint8_t *)header, header_size);
		SHA256Update(&context, (const uint8_t *)content, size);
		SHA256Final(hash, &context);
	}
}
