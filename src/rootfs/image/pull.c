#include "rootfs/image/pull.h"

#include <unistd.h>

#include "base/fd.h"
#include "base/progress.h"
#include "rootfs/image/digest.h"
#include "rootfs/image/layers.h"
#include "rootfs/image/layout.h"
#include "rootfs/image/registry.h"

struct pull {
	struct pool *pool;
	struct registry registry;
	int fd; /* the layout */
};

static int download(struct pull *pull, const struct blob *blob, bool is_manifest, const char *label,
		    struct error *err)
{
	AUTO_CLOSE int fd = create_exact(pull->fd, blob->path, O_WRONLY | O_EXCL, 0600);
	if (fd < 0)
		return fd == -EEXIST ? 0 : fail(err, fd, "save %s", blob->digest);
	struct progress progress = { label, blob->size };
	AUTO_HTTP_TRANSFER struct http_transfer transfer = { .fd = fd,
							     .bytes_max = blob->size,
							     .progress = label ? &progress : NULL };
	int status = registry_get(&pull->registry, is_manifest, blob->digest, &transfer, err);
	progress_end(&progress);
	return status;
}

static int provide(void *context, const struct blob *blob, bool is_manifest, struct error *err)
{
	if (download(context, blob, is_manifest, NULL, err) < 0)
		return error_prefix(err, "%s", blob->digest);
	return 0;
}

static int save(const struct pull *pull, const char *path, const char *bytes, size_t size,
		struct error *err)
{
	AUTO_CLOSE int fd = create_exact(pull->fd, path, O_WRONLY | O_EXCL, 0600);
	int status = fd < 0 ? fd : write_all(fd, bytes, size);
	return status < 0 ? fail(err, status, "save %s", path) : 0;
}

/* Makes what the registry has under this tag or digest the layout's one image. */
static int save_top(struct pull *pull, const char *version, const struct http_transfer *top,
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
		pool_printf(pull->pool, "{\"manifests\":[{\"digest\":\"%s\",\"size\":%zu}]}",
			    found.text, top->body.size);
	const char *path = document_blob_path(pull->pool, found.text);
	if (save(pull, path, text_string(&top->body), top->body.size, err) < 0)
		return err->code;
	return save(pull, LAYOUT_INDEX, index, strlen(index), err);
}

static int pull_all(struct pull *pull, const struct installation *job, struct error *err)
{
	const char *version = pull->registry.name.version;
	AUTO_HTTP_TRANSFER struct http_transfer top = { .fd = -1, .bytes_max = DOCUMENT_BYTES_MAX };
	if (registry_get(&pull->registry, true, version, &top, err) < 0 ||
	    save_top(pull, version, &top, err) < 0)
		return err->code;
	const struct layout_reader layout = { pull->fd, .provide = provide, .context = pull };
	struct description image;
	if (layout_describe(pull->pool, &layout, &(struct image_selector){ job->platform, "" },
			    &image, err) < 0)
		return err->code;

	for (size_t i = 0; i < image.layer_count; i++) {
		const char *label = pool_printf(pull->pool, "downloading layer %zu of %zu", i + 1,
						image.layer_count);
		if (!layers_find(job->image_store, &image.diff_ids, i) &&
		    download(pull, &image.layers[i], false, label, err) < 0)
			return error_prefix(err, "layer %zu", i + 1);
	}
	return 0;
}

int pull_image(const struct installation *installation, const char *path, struct error *err)
{
	struct image_store *image_store = installation->image_store;
	struct pull pull = { &image_store->pool };
	int status = make_own_folder(
		pool_printf(pull.pool, "%s/%s/blobs/sha256", image_store->path, path));
	AUTO_CLOSE int fd = status ?: open_exact(image_store->fd, path, O_PATH | O_DIRECTORY);
	if (fd < 0)
		return fail(err, fd, "make a folder in %s", image_store->path);
	pull.fd = fd;
	status = registry_open(&pull.registry, installation->source.name, &installation->suspects,
			       err);
	if (status == 0)
		status = pull_all(&pull, installation, err);
	registry_close(&pull.registry);
	return status;
}
