/* Every source becomes a folder of files or one archive, and goes the same way from there. */
#include "rootfs/image/install.h"

#include <time.h>
#include <unistd.h>

#include "base/console.h"
#include "base/helper.h"
#include "base/path.h"
#include "base/signals.h"
#include "rootfs/image/layers.h"
#include "rootfs/image/layout.h"
#include "rootfs/image/pack.h"
#include "rootfs/image/pull.h"
#include "rootfs/image/unpack.h"

/* In the draft: what was downloaded, taken out of an archive, or packed from a folder. */
static const char *scratch_path(struct image_store *image_store)
{
	return path_join(&image_store->pool, image_store->draft, "source");
}

static bool has(int folder_fd, const char *path)
{
	return stat_exact(folder_fd, path, &(struct stat){ 0 }) == 0;
}

static int from_layout(const struct installation *job, const struct layout_reader *layout,
		       struct image_record *record, struct error *err)
{
	struct pool *pool = &job->image_store->pool;
	struct description image;
	if (layout_describe(pool, layout,
			    &(struct image_selector){ job->platform, job->source.tag }, &image,
			    err) < 0)
		return err->code;
	record->id = image.config.digest;
	record->digest = image.digest;
	record->platform = image.platform;
	record->env = image.env;
	struct image_name name;
	if (job->takes_own_name && !job->name && image.own_name &&
	    image_name_parse(pool, image.own_name, &name, err) == 0 &&
	    !digest_is_valid(name.version))
		record->name = name.full;
	if (record->name != job->source.name && !job->name &&
	    has(job->image_store->fd, images_record_path(pool, record->name)))
		console_say(pool_printf(
			pool, "it calls itself %s, and so replaces the image of that name",
			record->name));
	return layers_provide(job->image_store, layout->fd, &image, &record->layers, err);
}

static int from_folder(const struct installation *job, const char *path,
		       struct image_record *record, struct error *err)
{
	AUTO_CLOSE int fd = open_exact(job->image_store->fd, path, O_PATH | O_DIRECTORY);
	return fd < 0 ? fail(err, fd, "open %s", path)
		      : from_layout(job, &(struct layout_reader){ fd }, record, err);
}

static int download(void *context, struct error *err)
{
	const struct installation *job = context;
	return pull_image(job, scratch_path(job->image_store), err);
}

static int from_archive(const struct installation *job, struct image_record *record,
			struct error *err)
{
	struct image_store *image_store = job->image_store;
	AUTO_CLOSE int fd = open_regular(AT_FDCWD, job->source.path, O_RDONLY);
	if (fd < 0)
		return fail(err, fd, "open %s", job->source.path);
	const struct unpack_request unpacking = {
		.jail = { &(struct ids){ 0 }, image_store->fd, scratch_path(image_store),
			  .input_fd = fd },
		.label = "reading the archive",
		.may_be_saved = true,
	};
	struct unpack_result unpacked;
	if (unpack(&unpacking, &unpacked, err) < 0)
		return err->code;

	/* Where Docker writes both, its index may list platforms whose files it left out. */
	AUTO_CLOSE int files_fd =
		open_exact(image_store->fd, scratch_path(image_store), O_PATH | O_DIRECTORY);
	struct layout_reader layout = { files_fd, has(files_fd, LAYOUT_SAVED) };
	if (!unpacked.is_root && (layout.is_saved || has(files_fd, IMAGE_LAYOUT_MARK)))
		return from_layout(job, &layout, record, err);
	if (!unpacked.is_root && (has(files_fd, "blobs/sha256") || has(files_fd, "repositories")))
		return refuse(err, "it has the parts of an image, but no %s or %s", LAYOUT_SAVED,
			      IMAGE_LAYOUT_MARK);
	if (job->source.tag[0])
		return refuse(err, "it is the archive of a root, so it has no tags");
	return layers_provide_root(image_store, fd, record, err);
}

static int from_root(const struct installation *job, struct image_record *record, struct error *err)
{
	struct image_store *image_store = job->image_store;
	AUTO_CLOSE int fd =
		create_exact(image_store->fd, scratch_path(image_store), O_RDWR | O_EXCL, 0600);
	if (fd < 0)
		return fail(err, fd, "make a file in %s", image_store->path);
	return pack_folder(job->source.path, &image_store->ids, fd, err)
		       ?: layers_provide_root(image_store, fd, record, err);
}

static int gather(struct installation *job, struct image_record *record, struct error *err)
{
	/* Logins stay in a process of their own, of which no unpacker is a copy. */
	if (job->source.kind == IMAGE_NAMED)
		return helper_run(
			       (struct helper){ download, job, .is_cancelled = signals_ask_to_end },
			       err)
			       ?: from_folder(job, scratch_path(job->image_store), record, err);
	if (image_source_stamp(&job->image_store->pool, &job->source, &record->stamp, err) < 0)
		return err->code;
	if (job->source.kind == IMAGE_LAYOUT)
		return from_folder(job, job->source.path, record, err);
	return (job->source.kind == IMAGE_ARCHIVE ? from_archive : from_root)(job, record, err);
}

/*
 * To name a layer's digest is not to have it. Were that enough, any image could show the content of
 * a private one. So a layer is taken on trust only from where it has come before.
 */
static int find_proven(const struct installation *job, struct error *err)
{
	struct image_store *image_store = job->image_store;
	struct strings paths = { 0 };
	const char *name = job->source.name;
	int status = image_store_list(image_store, &paths, err);
	for (size_t i = 0; i < paths.count; i++) {
		struct image_record other;
		if (images_load(&image_store->pool, image_store->fd, paths.items[i], &other,
				&(struct error){ 0 }) < 0)
			continue;
		bool is_kin = job->source.kind == IMAGE_NAMED
				      ? !other.stamp[0] && strncmp(other.name, name,
								   strcspn(name, "/") + 1) == 0
				      : same(other.name, name);
		for (size_t j = 0; is_kin && j < other.layers.count; j++)
			strings_add(&image_store->pool, &image_store->proven,
				    other.layers.items[j]);
	}
	return status;
}

static int make_draft(void *context, struct error *err)
{
	struct installation *job = context;
	struct image_store *image_store = job->image_store;
	char added[sizeof("2000-01-01T00:00:00Z")];
	strftime(added, sizeof(added), "%FT%TZ",
		 gmtime_r(&(time_t){ time(NULL) }, &(struct tm){ 0 }));
	struct image_record record = { .name = job->name ?: job->source.name, .added = added };
	AUTO_CLOSE int fd = open_exact(image_store->fd, image_store->draft, O_PATH | O_DIRECTORY);
	if (find_proven(job, err) < 0 || gather(job, &record, err) < 0 ||
	    images_save(fd, IMAGE_STORE_RECORD, &record, err) < 0 ||
	    ids_remove_tree(&(struct ids){ 0 }, image_store->fd, scratch_path(image_store), err) <
		    0)
		return err->code;
	return syncfs(image_store->fd) < 0 ? fail(err, -errno, "write the image to disk") : 0;
}

int install(struct installation *installation, struct image_record *record, struct error *err)
{
	struct image_store *image_store = installation->image_store;
	sigset_t before;
	signals_hold(&before);
	int status = image_store_begin(image_store, err);
	status = status
			 ?: helper_run((struct helper){ make_draft, installation,
							.is_cancelled = signals_ask_to_end },
				       err);
	status = status ?: image_store_commit(image_store, record, err);
	struct error untidy;
	if (image_store_tidy(image_store, &untidy) < 0)
		console_say(untidy.text);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return status;
}
