#include "rootfs/image/layout.h"

#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "rootfs/image/digest.h"

/* A saved image has links between its files. None leads out, since the folder stands for "/". */
static int open_file(int layout_fd, const char *path, struct stat *st, struct error *err)
{
	struct open_how how = { .flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	AUTO_CLOSE int fd = (int)syscall(SYS_openat2, layout_fd, path, &how, sizeof(how));
	if (fd < 0 || fstat(fd, st) < 0)
		return fail(err, -errno, "open %.200s", path);
	return S_ISREG(st->st_mode) ? take_fd(&fd) : refuse(err, "%.200s is not a file", path);
}

int layout_open_blob(int layout_fd, const struct blob *blob, struct error *err)
{
	struct stat st = { 0 };
	AUTO_CLOSE int fd = open_file(layout_fd, blob->path, &st, err);
	if (fd < 0)
		return fd;
	if (blob->size > 0 && (uint64_t)st.st_size != blob->size)
		return refuse(err, "it is corrupt: %s should have %llu bytes, but has %lld",
			      blob->digest, (unsigned long long)blob->size, (long long)st.st_size);
	return blob->digest && digest_check_file(fd, blob->digest, err) < 0 ? err->code
									    : take_fd(&fd);
}

/* The digest is that of the bytes that are parsed, whatever becomes of the file. */
static json_t *load(struct pool *pool, const struct layout_reader *layout, struct blob *blob,
		    bool is_manifest, struct error *err)
{
	if (layout->provide && blob->digest &&
	    layout->provide(layout->context, blob, is_manifest, err) < 0)
		return NULL;
	AUTO_TEXT struct text text = { 0 };
	AUTO_CLOSE int fd = open_file(layout->fd, blob->path, &(struct stat){ 0 }, err);
	if (fd < 0)
		return NULL;
	int status = read_all(fd, DOCUMENT_BYTES_MAX, &text);
	struct digest found = digest_of(text_string(&text), text.size);
	if (status == -EFBIG)
		refuse(err, "it has over %d MiB", (int)(DOCUMENT_BYTES_MAX / MIB));
	else if (status < 0)
		fail(err, status, "read it");
	else if (blob->digest)
		status = digest_check(&found, blob->digest, err);
	blob->digest = pool_string(pool, found.text);
	json_t *document = status < 0 ? NULL : document_parse(&text, err);
	if (!document)
		error_prefix(err, "%.200s", blob->path);
	return document;
}

static int descend(struct pool *pool, const struct layout_reader *layout,
		   const struct image_selector *selector, struct description *image,
		   struct error *err)
{
	struct blob blob = { .path = LAYOUT_INDEX };
	struct image_selector inner = *selector;
	for (int depth = 0; depth <= LAYOUT_DEPTH_MAX; depth++, inner.tag = "") {
		AUTO_JSON json_t *document = load(pool, layout, &blob, true, err);
		if (!document)
			return err->code;
		if (depth > 0 && !document_is_index(document))
			return document_read_manifest(pool, document, image, err);
		if (document_choose(pool, document, &inner, &blob, &image->own_name, err) < 0)
			return err->code;
		image->digest = image->digest ?: blob.digest;
	}
	return refuse(err, "its indexes lie over %d deep", LAYOUT_DEPTH_MAX);
}

static int read_saved(struct pool *pool, const struct layout_reader *layout,
		      const struct image_selector *selector, struct description *image,
		      struct error *err)
{
	AUTO_JSON json_t *list =
		load(pool, layout, &(struct blob){ .path = LAYOUT_SAVED }, true, err);
	return list ? document_read_saved(pool, list, selector, image, err) : err->code;
}

int layout_describe(struct pool *pool, const struct layout_reader *layout,
		    const struct image_selector *selector, struct description *image,
		    struct error *err)
{
	*image = (struct description){ 0 };
	if ((layout->is_saved ? read_saved : descend)(pool, layout, selector, image, err) < 0)
		return err->code;
	AUTO_JSON json_t *config = load(pool, layout, &image->config, false, err);
	return config ? document_read_config(pool, config, selector, image, err) : err->code;
}
