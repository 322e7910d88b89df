#include "rootfs/image/layers.h"

#include <stdio.h>
#include <unistd.h>

#include "base/path.h"
#include "rootfs/image/layout.h"
#include "rootfs/image/unpack.h"

#define UNNAMED "unnamed" /* in the draft's layers, until the digest is known */

static const char *name_layer(struct pool *pool, const struct strings *diff_ids, size_t index,
			      bool depends_on_lowers)
{
	if (!depends_on_lowers)
		return digest_digits(diff_ids->items[index]);
	struct hasher hasher = digest_start();
	for (size_t i = 0; i <= index; i++)
		digest_add(&hasher, diff_ids->items[i], strlen(diff_ids->items[i]));
	struct digest chain = digest_end(&hasher);
	pool->failed |= !chain.text[0];
	return pool_printf(pool, "%s+", digest_digits(chain.text));
}

static const char *in_draft(struct image_store *images, const char *name)
{
	return pool_printf(&images->pool, "%s/" IMAGES_LAYERS "/%s", images->draft, name);
}

const char *layers_find(struct image_store *images, const struct strings *diff_ids, size_t index)
{
	for (int depends_on_lowers = 0; depends_on_lowers <= 1; depends_on_lowers++) {
		const char *name = name_layer(&images->pool, diff_ids, index, depends_on_lowers),
			   *paths[] = { in_draft(images, name),
					path_join(&images->pool, IMAGES_LAYERS, name) };
		for (size_t i = 0; i < COUNT_OF(paths); i++)
			if ((i == 0 || strings_have(&images->proven, name)) &&
			    faccessat(images->fd, paths[i], F_OK, 0) == 0)
				return paths[i];
	}
	return NULL;
}

static struct unpack_request prepare(struct image_store *images)
{
	return (struct unpack_request){ .jail = { &images->ids, images->fd,
						  in_draft(images, UNNAMED) } };
}

static int file_layer(struct image_store *images, const char *name, struct error *err)
{
	const char *from = in_draft(images, UNNAMED), *to = in_draft(images, name);
	if (pool_check(&images->pool, err) < 0)
		return err->code;
	if (renameat(images->fd, from, images->fd, to) < 0)
		return fail(err, -errno, "name the layer");
	return 0;
}

static int unpack_layer(struct image_store *images, int layout_fd, const struct description *image,
			size_t index, struct unpack_request unpacking, struct error *err)
{
	AUTO_CLOSE int fd = layout_open_blob(layout_fd, &image->layers[index], err);
	unpacking.jail.input_fd = fd;
	unpacking.label = pool_printf(&images->pool, "unpacking layer %zu of %zu", index + 1,
				      image->layer_count);
	struct unpack_result unpacked;
	if (fd < 0 || unpack(&unpacking, &unpacked, err) < 0 ||
	    digest_check(&unpacked.diff_id, image->diff_ids.items[index], err) < 0)
		return err->code;
	return file_layer(
		images,
		name_layer(&images->pool, &image->diff_ids, index, unpacked.depends_on_lowers),
		err);
}

/*
 * Overlayfs takes no folder twice, and a layer does all that a lower copy of it did. It also pays
 * no heed to a root that is opaque.
 */
static struct strings put_on_top(struct image_store *images, const char *path,
				 const struct strings *below)
{
	struct strings paths = { 0 };
	strings_add(&images->pool, &paths, path);
	AUTO_CLOSE int fd = open_exact(images->fd, path, O_RDONLY | O_DIRECTORY);
	for (size_t i = 0; !stack_is_opaque(fd) && i < below->count; i++)
		if (!same(path_name(below->items[i]), path_name(path)))
			strings_add(&images->pool, &paths, below->items[i]);
	return paths;
}

int layers_provide(struct image_store *images, int layout_fd, const struct description *image,
		   struct strings *names, struct error *err)
{
	struct unpack_request unpacking = prepare(images);
	struct strings *paths = &unpacking.jail.lowers;
	for (size_t i = 0; i < image->layer_count; i++) {
		if (!layers_find(images, &image->diff_ids, i) &&
		    unpack_layer(images, layout_fd, image, i, unpacking, err) < 0)
			return error_prefix(err, "layer %zu", i + 1);
		const char *path = layers_find(images, &image->diff_ids, i);
		if (pool_check(&images->pool, err) < 0)
			return err->code;
		if (!path)
			return refuse(err, "layer %zu is gone", i + 1);
		unpacking.bytes_before += unpack_size(images->fd, path);
		*paths = put_on_top(images, path, paths);
	}
	for (size_t i = 0; i < paths->count; i++)
		strings_add(&images->pool, names, path_name(paths->items[i]));
	return pool_check(&images->pool, err);
}

int layers_provide_root(struct image_store *images, int archive_fd, struct image_record *record,
			struct error *err)
{
	struct unpack_request unpacking = prepare(images);
	unpacking.jail.input_fd = archive_fd;
	unpacking.label = "unpacking the root";
	struct unpack_result unpacked;
	if (unpack(&unpacking, &unpacked, err) < 0)
		return err->code;
	record->id = pool_string(&images->pool, unpacked.diff_id.text);
	if (pool_check(&images->pool, err) < 0)
		return err->code;
	const char *name = name_layer(&images->pool, &(struct strings){ &record->id, 1 }, 0,
				      unpacked.depends_on_lowers);
	strings_add(&images->pool, &record->layers, name);
	return file_layer(images, name, err);
}
