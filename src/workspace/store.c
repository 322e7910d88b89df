#include "workspace/store.h"

#include <inttypes.h>
#include <sha2.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/path.h"

#define DIGEST_DIGITS 32
#define ID_DIGITS 16
#define CHUNK_BYTES (64 * KIB)

struct store_name store_name(const char *kind, uint64_t id)
{
	struct store_name name;
	snprintf(name.text, sizeof(name.text), "%s%016" PRIx64, kind, id);
	return name;
}

const char *store_digest(struct pool *pool, const char *path, const struct text *bytes)
{
	SHA2_CTX context;
	char digits[SHA256_DIGEST_STRING_LENGTH];
	SHA256Init(&context);
	SHA256Update(&context, (const uint8_t *)path, strlen(path) + 1);
	SHA256Update(&context, (const uint8_t *)text_string(bytes), bytes->size);
	return pool_copy(pool, SHA256End(&context, digits), DIGEST_DIGITS);
}

int store_lock(struct store *store, struct error *err)
{
	store->has_no_runs = false;
	while (flock(store->fd, LOCK_EX) < 0)
		if (errno != EINTR)
			return fail(err, -errno, "lock %s", store->path);
	return 0;
}

void store_unlock(const struct store *store)
{
	flock(store->fd, LOCK_UN);
}

int store_open(struct store *store, const char *state_folder, const char *top, bool creates,
	       struct error *err)
{
	struct pool *pool = &store->pool;
	store->state_folder = pool_string(pool, state_folder);
	store->top = pool_string(pool, top);
	store->path = pool_printf(pool, "%s/" STORE_ALL "/%s", state_folder,
				  store_digest(pool, top, &(struct text){ 0 }));
	if (pool_check(pool, err) < 0)
		return err->code;

	/* Whoever held the lock may have removed the store. */
	for (struct stat st = { 0 }; st.st_nlink == 0;) {
		close_fd(&store->fd);
		int status = creates ? make_own_folder(store->path) : 0;
		store->fd = status ?: open_exact(AT_FDCWD, store->path, O_RDONLY | O_DIRECTORY);
		if (store->fd < 0)
			return fail(err, store->fd, "open %s", store->path);
		if (store_lock(store, err) < 0)
			return err->code;
		if (fstat(store->fd, &st) < 0)
			return fail(err, -errno, "inspect %s", store->path);
	}
	return 0;
}

void store_close(struct store *store)
{
	close_fd(&store->fd);
	pool_free(&store->pool);
	*store = STORE_CLOSED;
}

uint64_t store_new_id(struct store *store)
{

	return store->last_id = max_u64(store->last_id + 1, (uint64_t)clock_real_ns());
}

static int compare_ids(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
	return (a > b) - (a < b);
}

uint64_t *store_list(struct store *store, struct pool *pool, const char *kind, struct error *err)
{
	bool is_folder = ends_with(kind, "/");
	size_t count = 0;
	uint64_t *ids = pool_grow(pool, NULL, 0, sizeof(*ids));
	if (ids && store->has_no_runs && same(kind, STORE_RUNNING))
		return ids;
	bool has_runs = is_folder;
	AUTO_DIR struct dir dir;
	dir_open(&dir, store->fd, is_folder ? kind : ".");
	for (const char *name; ids && (name = dir_next(&dir));) {
		has_runs |= after_prefix(name, STORE_RUNNING) != NULL;
		const char *digits = is_folder ? name : after_prefix(name, kind);
		if (!digits || strlen(digits) != ID_DIGITS ||
		    strspn(digits, "0123456789abcdef") != ID_DIGITS)
			continue;
		uint64_t id = strtoull(digits, NULL, 16);
		store->last_id = max_u64(store->last_id, id);
		if (id > 0 && (ids = pool_grow(pool, ids, count, sizeof(*ids))))
			ids[count++] = id;
	}
	if (!ids || (dir.error < 0 && dir.error != -ENOENT)) {
		fail(err, ids ? dir.error : -ENOMEM, "list %s", store->path);
		return NULL;
	}
	store->has_no_runs |= !has_runs;
	qsort(ids, count, sizeof(*ids), compare_ids);
	return ids;
}

int store_create(const struct store *store, const char *name)
{
	int fd = create_exact(store->fd, name, O_RDWR | O_TRUNC, 0600);
	if (fd != -ENOENT)
		return fd;
	char folder[NAME_MAX];
	snprintf(folder, sizeof(folder), "%.*s", (int)strcspn(name, "/"), name);
	if (mkdirat(store->fd, folder, 0700) < 0 && errno != EEXIST)
		return -errno;
	return create_exact(store->fd, name, O_RDWR | O_TRUNC, 0600);
}

int store_save(const struct store *store, const char *name, const struct text *text,
	       struct error *err)
{
	char draft[NAME_MAX];
	snprintf(draft, sizeof(draft), "%.*sdraft", (int)(path_name(name) - name), name);
	AUTO_CLOSE int fd = text->failed ? -ENOMEM : store_create(store, draft);
	int status = fd < 0 ? fd : write_all(fd, text_string(text), text->size);
	if (status == 0 && renameat(store->fd, draft, store->fd, name) < 0)
		status = -errno;
	if (status < 0 && fd >= 0)
		unlinkat(store->fd, draft, 0);
	return status < 0 ? fail(err, status, "write %s/%s", store->path, name) : 0;
}

int store_add(struct store *store, const struct text *text, struct entry *entry, struct error *err)
{
	entry->content = (struct content){ store_new_id(store), 0, text->size };
	entry->size = text->size;
	entry->flags |= ENTRY_KEPT;
	return store_save(store, store_name(STORE_PACKS, entry->content.pack).text, text, err);
}

int store_blame(const struct store *store, const char *name, int status, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *path = path_join(&pool, store->path, name);
	if (status == -EPROTO || status == -EINVAL)
		return fail_saying(err, status, "%s %s", path,
				   status == -EINVAL ? "is damaged"
						     : "is of a later version of hutch");
	return status < 0 ? fail(err, status, "read %s", path) : 0;
}

int store_load(const struct store *store, const char *name, struct text *text, struct error *err)
{
	AUTO_CLOSE int fd = open_exact(store->fd, name, O_RDONLY);
	struct stat st;
	if (fd >= 0 && fstat(fd, &st) == 0)
		text_reserve(text, min_u64((uint64_t)st.st_size, MANIFEST_BYTES_MAX) + 4 * KIB);
	int status = fd < 0 ? fd : read_all(fd, MANIFEST_BYTES_MAX, text);
	return status < 0 ? store_blame(store, name, status, err) : 0;
}

int store_load_manifest(const struct store *store, const char *name, struct manifest *manifest,
			struct error *err)
{
	AUTO_TEXT struct text text = { 0 };
	if (store_load(store, name, &text, err) < 0)
		return err->code;
	int status = manifest_parse(manifest, &text);
	if (status == 0)
		return 0;
	manifest_free(manifest);
	return store_blame(store, name, status, err);
}

static int open_pack(const struct store *store, struct content content)
{
	return open_exact(store->fd, store_name(STORE_PACKS, content.pack).text, O_RDONLY);
}

static int read_range(int fd, uint64_t offset, char *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = pread(fd, bytes + done, size - done, (off_t)(offset + done));
		if (got <= 0)
			return got < 0 ? -errno : -ENODATA;
		done += (size_t)got;
	}
	return 0;
}

int store_read(const struct store *store, const struct entry *entry, size_t limit,
	       struct text *text)
{
	struct content content = entry->content;
	if (!(entry->flags & ENTRY_KEPT))
		return -ENODATA;
	if (content.size > limit)
		return -EFBIG;
	if (content.size == 0)
		return 0;
	AUTO_CLOSE int fd = text_reserve(text, content.size) ? open_pack(store, content) : -ENOMEM;
	int status =
		fd < 0 ? fd : read_range(fd, content.offset, text->data + text->size, content.size);
	if (text->data) {
		text->size += status == 0 ? content.size : 0;
		text->data[text->size] = '\0';
	}
	return status;
}

int store_copy_range(int from_fd, uint64_t from, int to_fd, uint64_t to, uint64_t size)
{
	char bytes[CHUNK_BYTES];
	for (uint64_t done = 0; done < size;) {
		off64_t in = (off64_t)(from + done), out = (off64_t)(to + done);
		ssize_t copied = copy_file_range(from_fd, &in, to_fd, &out, size - done, 0);

		/* Between two file systems, the kernel won't. */
		if (copied < 0 && (errno == EXDEV || errno == EINVAL || errno == EOPNOTSUPP) &&
		    (copied = pread(from_fd, bytes, min_u64(sizeof(bytes), size - done), in)) > 0)
			copied = pwrite(to_fd, bytes, (size_t)copied, out);
		if (copied <= 0)
			return copied < 0 ? -errno : -ENODATA;
		done += (uint64_t)copied;
	}
	return 0;
}

int store_copy_out(const struct store *store, const struct entry *entry, int to_fd)
{
	if (!(entry->flags & ENTRY_KEPT))
		return -ENODATA;
	if (entry->content.size == 0)
		return 0;
	AUTO_CLOSE int fd = open_pack(store, entry->content);
	return fd < 0 ? fd
		      : store_copy_range(fd, entry->content.offset, to_fd, 0, entry->content.size);
}

bool store_holds(const struct store *store, struct content content, int fd, uint64_t offset)
{
	char kept[CHUNK_BYTES], other[CHUNK_BYTES];
	AUTO_CLOSE int pack_fd = open_pack(store, content);
	for (uint64_t done = 0, size; done < content.size; done += size) {
		size = min_u64(sizeof(kept), content.size - done);
		if (read_range(pack_fd, content.offset + done, kept, size) < 0 ||
		    read_range(fd, offset + done, other, size) < 0 ||
		    memcmp(kept, other, size) != 0)
			return false;
	}
	return true;
}

bool store_same_content(const struct store *store, const struct entry *a, const struct entry *b)
{
	if (!(a->flags & b->flags & ENTRY_KEPT))
		return entry_is_same(a, b);
	if (a->content.size != b->content.size)
		return false;
	if (a->content.size == 0 || memcmp(&a->content, &b->content, sizeof(a->content)) == 0)
		return true;
	AUTO_CLOSE int fd = open_pack(store, b->content);
	return store_holds(store, a->content, fd, b->content.offset);
}
