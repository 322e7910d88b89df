#include "rootfs/image/pull.h"

#include <unistd.h>

#include "base/fd.h"
#include "base/progress.h"
#include "rootfs/image/digest.h"
#include "rootfs/image/layers.h"
#include "rootfs/image/layout.h"
#include "rootfs/image/registry.h"

struct puller {
	struct pool *pool;
	struct registry registry;
	int fd; /* the layout */
};

static int download(struct puller *puller, const struct blob *blob, bool is_manifest,
		    const char *label, struct error *err)
{
	AUTO_CLOSE int fd = create_exact(puller->fd, blob->path, O_WRONLY | O_EXCL, 0600);
	if (fd < 0)
		return fd == -EEXIST ? 0 : fail(err, fd, "save %s", blob->digest);
	struct progress progress = { label, blob->size };
	struct http_transfer transfer = { .fd = fd,
					  .bytes_max = blob->size,
					  .progress = label ? &progress : NULL };
	int status = registry_get(&puller->registry, is_manifest, blob->digest, &transfer, err);
	progress_end(&progress);
	http_transfer_free(&transfer);
	return status;
}

static int provide(void *context, const struct blob *blob, bool is_manifest, struct error *err)
{
	return download(context, blob, is_manifest, NULL, err) < 0
		       ? error_prefix(err, "%s", blob->digest)
		       : 0;
}

static int save(const struct puller *puller, const char *path, const char *bytes, size_t size,
		struct error *err)
{
	AUTO_CLOSE int fd = create_exact(puller->fd, path, O_WRONLY | O_EXCL, 0600);
	int status = fd < 0 ? fd : write_all(fd, bytes, size);
	return status < 0 ? fail(err, status, "save %s", path) : 0;
}

/* Makes what the registry has under this tag or digest the layout's one image. */
static int save_top(struct puller *puller, const char *version, const struct http_transfer *top,
		    struct error *err)
{
	struct digest found = digest_of(text_string(&top->body), top->body.size);
	const char *expected = digest_is_valid(version) ? version : top->digest;

	/* The digest of a signed manifest of schema 1 leaves out its signatures. */
	if (strstr(top->type, "manifest.v1+prettyjws"))
		return refuse(err, "only manifests of schema version 2 can be read");
	if (digest_check(&found, digest_is_valid(expected) ? expected : found.text, err) < 0)
		return error_prefix(err, "the manifest");
	const char *index =
		pool_printf(puller->pool, "{\"manifests\":[{\"digest\":\"%s\",\"size\":%zu}]}",
			    found.text, top->body.size);
	return save(puller, document_blob_path(puller->pool, found.text), text_string(&top->body),
		    top->body.size, err)
		       ?: save(puller, LAYOUT_INDEX, index, strlen(index), err);
}

static int pull_all(struct puller *puller, const struct installation *job, struct error *err)
{
	const char *version = puller->registry.name.version;
	struct http_transfer top = { .fd = -1, .bytes_max = DOCUMENT_BYTES_MAX };
	int status = registry_get(&puller->registry, true, version, &top, err)
			     ?: save_top(puller, version, &top, err);
	http_transfer_free(&top);
	const struct layout_reader layout = { puller->fd, .provide = provide, .context = puller };
	struct description image;
	if (status < 0 ||
	    layout_describe(puller->pool, &layout, &(struct image_selector){ job->platform, "" },
			    &image, err) < 0)
		return err->code;

	for (size_t i = 0; i < image.layer_count; i++) {
		const char *label = pool_printf(puller->pool, "downloading layer %zu of %zu", i + 1,
						image.layer_count);
		if (!layers_find(job->image_store, &image.diff_ids, i) &&
		    download(puller, &image.layers[i], false, label, err) < 0)
			return error_prefix(err, "layer %zu", i + 1);
	}
	return 0;
}

int pull_image(const struct installation *installation, const char *path, struct error *err)
{
	struct image_store *image_store = installation->image_store;
	struct puller puller = { &image_store->pool };
	int status = make_own_folder(
		pool_printf(puller.pool, "%s/%s/blobs/sha256", image_store->path, path));
	AUTO_CLOSE int fd = status ?: open_exact(image_store->fd, path, O_PATH | O_DIRECTORY);
	if (fd < 0)
		return fail(err, fd, "make a folder in %s", image_store->path);
	puller.fd = fd;
	status = registry_open(&puller.registry, installation->source.name, &installation->suspects,
			       err)
			 ?: pull_all(&puller, installation, err);
	registry_close(&puller.registry);
	return status;
}
