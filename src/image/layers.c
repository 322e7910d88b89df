#include "image/layers.h"

#include <stdio.h>
#include <unistd.h>

#include "base/path.h"
#include "image/layout.h"
#include "image/unpack.h"

#define UNNAMED "unnamed" /* in the draft's layers, until the digest is known */

static const char *name_layer(struct pool *pool, const struct strings *diff_ids, size_t index,
			      bool leans)
{
	if (!leans)
		return digest_digits(diff_ids->items[index]);
	struct hasher hasher = hasher_start();
	for (size_t i = 0; i <= index; i++)
		hasher_add(&hasher, diff_ids->items[i], strlen(diff_ids->items[i]));
	struct digest chain = hasher_end(&hasher);
	pool->failed |= !chain.text[0];
	return pool_printf(pool, "%s+", digest_digits(chain.text));
}

static const char *in_draft(struct shelf *shelf, const char *name)
{
	return pool_printf(&shelf->pool, "%s/" IMAGES_LAYERS "/%s", shelf->draft, name);
}

const char *layers_find(struct shelf *shelf, const struct strings *diff_ids, size_t index)
{
	for (int leans = 0; leans <= 1; leans++) {
		const char *name = name_layer(&shelf->pool, diff_ids, index, leans),
			   *paths[] = { in_draft(shelf, name),
					path_join(&shelf->pool, IMAGES_LAYERS, name) };
		for (size_t i = 0; i < COUNT_OF(paths); i++)
			if ((i == 0 || strings_have(&shelf->proven, name)) &&
			    faccessat(shelf->fd, paths[i], F_OK, 0) == 0)
				return paths[i];
	}
	return NULL;
}

static struct unpacking prepare(struct shelf *shelf)
{
	return (struct unpacking){ .jail = { &shelf->ids, shelf->fd, in_draft(shelf, UNNAMED) } };
}

static int file_layer(struct shelf *shelf, const char *name, struct error *err)
{
	const char *from = in_draft(shelf, UNNAMED), *to = in_draft(shelf, name);
	if (pool_check(&shelf->pool, err) < 0)
		return err->code;
	return renameat(shelf->fd, from, shelf->fd, to) < 0 ? fail(err, -errno, "name the layer")
							    : 0;
}

static int unpack_layer(struct shelf *shelf, int layout_fd, const struct description *image,
			size_t index, struct unpacking unpacking, struct error *err)
{
	AUTO_CLOSE int fd = layout_open_blob(layout_fd, &image->layers[index], err);
	unpacking.jail.input_fd = fd;
	unpacking.label = pool_printf(&shelf->pool, "unpacking layer %zu of %zu", index + 1,
				      image->layer_count);
	struct unpacked unpacked;
	if (fd < 0 || unpack(&unpacking, &unpacked, err) < 0 ||
	    digest_check(&unpacked.diff_id, image->diff_ids.items[index], err) < 0)
		return err->code;
	return file_layer(shelf, name_layer(&shelf->pool, &image->diff_ids, index, unpacked.leans),
			  err);
}

/*
 * Overlayfs takes no folder twice, and a layer does all that a lower copy of it did. It also pays
 * no heed to a root that is opaque.
 */
static struct strings put_on_top(struct shelf *shelf, const char *path, const struct strings *below)
{
	struct strings paths = { 0 };
	strings_add(&shelf->pool, &paths, path);
	AUTO_CLOSE int fd = open_exact(shelf->fd, path, O_RDONLY | O_DIRECTORY);
	for (size_t i = 0; !stack_is_opaque(fd) && i < below->count; i++)
		if (!same(path_name(below->items[i]), path_name(path)))
			strings_add(&shelf->pool, &paths, below->items[i]);
	return paths;
}

int layers_provide(struct shelf *shelf, int layout_fd, const struct description *image,
		   struct strings *names, struct error *err)
{
	struct unpacking unpacking = prepare(shelf);
	struct strings *paths = &unpacking.jail.lowers;
	for (size_t i = 0; i < image->layer_count; i++) {
		if (!layers_find(shelf, &image->diff_ids, i) &&
		    unpack_layer(shelf, layout_fd, image, i, unpacking, err) < 0)
			return error_prefix(err, "layer %zu", i + 1);
		const char *path = layers_find(shelf, &image->diff_ids, i);
		if (!path || shelf->pool.failed)
			return pool_check(&shelf->pool, err)
				       ?: refuse(err, "layer %zu is gone", i + 1);
		unpacking.bytes_before += unpacked_bytes(shelf->fd, path);
		*paths = put_on_top(shelf, path, paths);
	}
	for (size_t i = 0; i < paths->count; i++)
		strings_add(&shelf->pool, names, path_name(paths->items[i]));
	return pool_check(&shelf->pool, err);
}

int layers_provide_root(struct shelf *shelf, int archive_fd, struct image_record *record,
			struct error *err)
{
	struct unpacking unpacking = prepare(shelf);
	unpacking.jail.input_fd = archive_fd;
	unpacking.label = "unpacking the root";
	struct unpacked unpacked;
	if (unpack(&unpacking, &unpacked, err) < 0)
		return err->code;
	record->id = pool_string(&shelf->pool, unpacked.diff_id.text);
	if (pool_check(&shelf->pool, err) < 0)
		return err->code;
	const char *name =
		name_layer(&shelf->pool, &(struct strings){ &record->id, 1 }, 0, unpacked.leans);
	strings_add(&shelf->pool, &record->layers, name);
	return file_layer(shelf, name, err);
}
