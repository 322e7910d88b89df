#include "changes/seal.h"

#include <linux/magic.h>
#include <sched.h>
#include <stdio.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/helper.h"
#include "base/path.h"
#include "changes/copy_changes.h"
#include "changes/copy_layer.h"
#include "changes/flatten.h"
#include "changes/review.h"
#include "init/mounts.h"
#include "store/recipe.h"

#define SMALL_ENTRIES 128
#define SMALL_BYTES (8 * MIB)

void saved_close(struct saved *saved)
{
	sealed_release(&saved->sealed);
	draft_close(&saved->draft);
	json_decref(saved->facts);
	json_decref(saved->hidden);
}

static int try_overlay(void *context, struct error *err)
{
	const struct layer *layer = context;
	(void)err;
	if (fchdir(layer->all_fd) < 0 ||
	    (mkdir("../" SEALED_FOLDER, 0700) < 0 && errno != EEXIST) || unshare(CLONE_NEWNS) < 0)
		return -errno;
	const char *lowers = ".:../" SEALED_FOLDER;
	const char *const options[] = { "lowerdir", lowers, "userxattr", NULL, NULL };
	AUTO_CLOSE int fd = mount_create("overlay", options, MOUNT_READ_ONLY);
	return fd < 0 ? fd : 0;
}

/* A guest writes all over its disk, so a stack would save nothing of that. */
static bool has_disk_image(const struct layer *layer)
{
	AUTO_DIR struct dir dir;
	dir_open(&dir, layer->data_fd, "root");
	while (dir_next(&dir))
		if (dir.type == DT_REG)
			return true;
	return false;
}

/* A container engine makes overlays of its own in the home folder, and those can't lie in one. */
static bool is_nested(struct layer *layer)
{
	struct recipe recipe = { 0 };
	return layer->is_lasting && (recipe_load(layer, &recipe, &(struct error){ 0 }) < 0 ||
				     strings_have(&recipe.words, "--nested"));
}

bool seal_can_stack(struct layer *layer)
{
	struct statfs disk = { 0 };
	fstatfs(layer->data_fd, &disk);
	uint32_t type = (uint32_t)disk.f_type;
	if (layer->is_copy || has_disk_image(layer) || is_nested(layer) ||
	    !(type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC ||
	      type == F2FS_SUPER_MAGIC || type == TMPFS_MAGIC))
		return false;
	return layer->root_count > 0 || layer->sealed.count > 0 ||
	       (fsetxattr(layer->fd, "user.hutch", "", 0, 0) == 0 &&
		helper_run((struct helper){ try_overlay, layer, .is_vfork = true },
			   &(struct error){ 0 }) == 0);
}

struct extent {
	size_t entries;
	uint64_t bytes;
};

static int measure(const struct walk_entry *entry, void *context, struct error *err)
{
	struct extent *extent = context;
	extent->bytes += (uint64_t)entry->st.st_blocks * S_BLKSIZE;
	if (++extent->entries > SMALL_ENTRIES || extent->bytes > SMALL_BYTES)
		return -EFBIG;
	return S_ISDIR(entry->st.st_mode) ? walk_folder(entry, measure, extent, err) : 0;
}

bool seal_is_large(const struct layer *layer)
{
	const struct walk_entry top = walk_top(layer->data_fd, ".", ".");
	return walk_folder(&top, measure, &(struct extent){ 0 }, &(struct error){ 0 }) < 0;
}

/* Whether this folder is the upper one of an overlay, and not one that holds several of those. */
static bool is_upper(const struct walk_entry *entry)
{
	return entry->depth > 1 || same(entry->name, LAYER_HOME) ||
	       same(entry->name, layer_root_name(0)) || same(entry->name, layer_root_name(1));
}

static int find_content(const struct walk_entry *found, void *context, struct error *err)
{
	struct walk_entry entry = *found;
	if (entry.depth == 1)
		entry.path = entry.name;
	if (!copy_is_content(&entry))
		return 0;
	if (!is_upper(&entry))
		return walk_folder(&entry, find_content, context, err);
	AUTO_DIR struct dir dir;
	dir_open(&dir, entry.folder_fd, entry.name);
	return dir_next(&dir) ? -EEXIST : dir.error;
}

/* Whether it may have anything but records and empty upper folders. */
static bool has_content(const struct layer *layer)
{
	const struct walk_entry top = walk_top(layer->data_fd, ".", ".");
	return walk_folder(&top, find_content, NULL, &(struct error){ 0 }) < 0;
}

struct filling {
	int to_fd;
	bool is_stacked;
};

/* A record is only ever replaced, so layers can share one. */
static int take_record(const struct walk_entry *entry, int to_fd)
{
	const char *name = entry->name;
	if (same(name, LAYER_METADATA) || same(name, LAYER_COPIED) || ends_with(name, ".new") ||
	    linkat(entry->folder_fd, name, to_fd, name, 0) == 0)
		return 0;
	return tree_copy_file(entry->folder_fd, name, &entry->st, to_fd, name);
}

/* An overlay's top has the attributes of its upper folder, whatever lies beneath. */
static int take_entry(const struct walk_entry *found, void *context, struct error *err)
{
	const struct filling *filling = context;
	struct walk_entry entry = *found;
	if (entry.depth == 1)
		entry.path = entry.name;
	if (!copy_is_content(&entry))
		return S_ISREG(entry.st.st_mode) ? take_record(&entry, filling->to_fd) : 0;
	if (!S_ISDIR(entry.st.st_mode) || same(entry.path, REVIEW_BASES) ||
	    (is_upper(&entry) && !filling->is_stacked))
		return 0;
	if (mkdirat(filling->to_fd, entry.name, 0700) < 0)
		return -errno;
	if (is_upper(&entry))
		return copy_attributes(&entry, filling->to_fd);
	AUTO_CLOSE int fd = open_exact(filling->to_fd, entry.name, O_PATH | O_DIRECTORY);
	return fd < 0 ? fd
		      : walk_folder(&entry, take_entry,
				    &(struct filling){ fd, filling->is_stacked }, err);
}

/* Fills a draft with a layer that has the records of the one at `from_fd`, and the saved facts. */
static int fill(struct draft *draft, int from_fd, const struct saved *saved, bool is_durable)
{
	const struct walk_entry top = walk_top(from_fd, ".", ".");
	return walk_folder(&top, take_entry, &(struct filling){ draft->fd, saved->is_stacked },
			   &(struct error){ 0 })
		       ?: layer_write_facts(draft->fd, saved->facts, is_durable);
}

/* `id` may be NULL. */
static int set_beneath(json_t *facts, const char *id)
{
	json_object_del(facts, SEALED_WHOLE_KEY);
	json_object_del(facts, SEALED_KEY);
	return id && json_object_set_new(facts, SEALED_KEY, json_string(id)) < 0 ? -ENOMEM : 0;
}

/* One exchange makes the layer a sealed one, and puts an empty one in its place that lies on it. */
static int seal_in_place(struct layer *layer, struct saved *saved, struct draft *draft)
{
	int status = draft_open(draft, layer->store) ?: set_beneath(saved->facts, draft->id);
	if (status < 0 || (status = fill(draft, layer->data_fd, saved, true)) < 0)
		return status;
	AUTO_CLOSE int held_fd = tree_hold(path_join(&draft->pool, layer->path, layer->place));
	if (held_fd < 0)
		return held_fd;
	if (renameat2(AT_FDCWD, draft->path, layer->fd, layer->place, RENAME_EXCHANGE) < 0)
		return -errno;
	close_fd(&draft->fd);
	draft->fd = take_fd(&held_fd);
	unlinkat(draft->fd, LAYER_COPIED, 0);
	return 0;
}

/* If the last copy has been swept away, or can't be built on, all is copied again. */
static int seal_changes(struct layer *layer, struct saved *saved, struct draft *draft,
			struct chores *chores)
{
	struct error ignored;
	json_auto_t *before = records_load(layer->data_fd, LAYER_COPIED, &ignored),
		    *after = json_object();
	const char *last = records_get(before, SEALED_KEY);
	if (last &&
	    sealed_hold(&saved->sealed, &saved->draft.pool, layer->store, before, &ignored) < 0)
		last = NULL;
	if (last && saved->sealed.count == SEALED_MAX &&
	    flatten_stack(layer->store, last, &ignored) < 0)
		return ignored.code;

	int status = draft_open(draft, layer->store)
			     ?: copy_changes(layer, last ? before : NULL, after, draft->fd);
	if (status == -ESTALE && last && unlinkat(layer->data_fd, LAYER_COPIED, 0) == 0) {
		draft_close(draft);
		*draft = DRAFT_CLOSED;
		chores->sweeps = true;
		return seal_changes(layer, saved, draft, chores);
	}
	if (status < 0)
		return status;
	saved->hidden = copy_find_hidden(after);
	if (status == 0 && last) {
		chores->sweeps |= rmdir(draft->path) < 0;
		return set_beneath(saved->facts, last);
	}
	status = draft_lay_on(draft, last ?: records_get(layer->metadata, SEALED_KEY),
			      !last && records_get(layer->metadata, SEALED_WHOLE_KEY))
			 ?: set_beneath(after, draft->id);

	if (status == 0)
		snprintf(chores->copy_id, sizeof(chores->copy_id), "%s", draft->id);

	/* Without this, the next copy would only be larger. */
	if (status == 0)
		records_save(layer->data_fd, LAYER_COPIED, after, false, &ignored);
	return status ?: set_beneath(saved->facts, draft->id);
}

static int save_stacked(struct layer *layer, enum seal_method method, struct saved *saved,
			struct chores *chores, struct error *err)
{
	AUTO_DRAFT struct draft draft = DRAFT_CLOSED;
	int status = 0;
	if (has_content(layer)) {
		const char *beneath = records_get(layer->metadata, SEALED_KEY);
		if (layer->sealed.count == SEALED_MAX &&
		    flatten_stack(layer->store, beneath, err) < 0)
			return err->code;
		status = method == SEAL_IN_PLACE ? seal_in_place(layer, saved, &draft)
						 : seal_changes(layer, saved, &draft, chores);
	}
	if (status < 0)
		return fail(err, status, "seal the layer of %s", layer->path);

	/* What is held so far stays so meanwhile. */
	struct sealed sealed = { 0 };
	status = sealed_hold(&sealed, &saved->draft.pool, layer->store, saved->facts, err);
	sealed_release(&saved->sealed);
	saved->sealed = sealed;
	if (status < 0)
		return error_prefix(err, "the sandbox '%s'", layer->name);
	if (sealed.count > FLATTEN_ABOVE)
		snprintf(chores->deep_id, sizeof(chores->deep_id), "%s",
			 records_get(saved->facts, SEALED_KEY));
	return 0;
}

/* Fills in the draft, from the layer at `from_fd`. */
static int write_saved(const struct layer *layer, int from_fd, const struct sealed *beneath,
		       struct saved *saved, struct error *err)
{
	int status = saved->facts ? draft_open(&saved->draft, layer->store) : -ENOMEM;
	if (status == 0)
		status = fill(&saved->draft, from_fd, saved, !saved->skips_sync);
	if (status == 0 && !saved->is_stacked)
		status = copy_flattened(&(struct flattening){ from_fd, beneath, beneath->count },
					saved->draft.fd);
	return status < 0 ? fail(err, status, "copy the layer of %s", layer->path) : 0;
}

/* So a review takes none of those whiteouts for the removal of a file that the user makes later. */
static int record_hidden(struct saved *saved, struct error *err)
{
	struct draft *draft = &saved->draft;
	if (json_object_size(saved->hidden) == 0)
		return 0;
	json_auto_t *stamps = records_load(draft->fd, LAYER_STAMPS, err);
	if (!stamps)
		return err->code;
	const char *key;
	json_t *time;
	json_object_foreach (saved->hidden, key, time)
		bases_record_spent(&draft->pool, stamps, key, json_string_value(time));
	return pool_check(&draft->pool, err)
		       ?: records_save(draft->fd, LAYER_STAMPS, stamps, true, err);
}

int seal_save(struct layer *layer, enum seal_method method, struct saved *saved,
	      struct chores *chores, struct error *err)
{
	saved->is_stacked = method != SEAL_WHOLE;
	if (!(saved->facts = json_deep_copy(layer->metadata)))
		return fail(err, -ENOMEM, "save %s", layer->path);
	json_object_del(saved->facts, LAYER_MOUNTED);
	chores->syncs |= !saved->is_stacked;
	if (!saved->is_stacked)
		set_beneath(saved->facts, NULL);
	else if (save_stacked(layer, method, saved, chores, err) < 0)
		return err->code;
	return write_saved(layer, layer->data_fd, &layer->sealed, saved, err)
		       ?: record_hidden(saved, err);
}

int seal_clone(const struct layer *layer, const struct saved *saved, struct saved *clone,
	       struct error *err)
{
	clone->is_stacked = saved->is_stacked;
	clone->facts = json_incref(saved->facts);
	return write_saved(layer, saved->draft.fd, &saved->sealed, clone, err);
}

/* The copy hides all that the sealed layers have, so each step leaves the same files in view. */
int seal_open_workspace(struct layer *layer, struct error *err)
{
	if (unlinkat(layer->data_fd, LAYER_COPIED, 0) < 0 && errno != ENOENT)
		return fail(err, -errno, "change the layer in %s", layer->path);
	if (layer->sealed.workspace_count == 0)
		return 0;
	AUTO_DRAFT struct draft draft = DRAFT_CLOSED;
	struct strings parts = { 0 };
	const struct flattening layers = { layer->data_fd, &layer->sealed,
					   layer->sealed.workspace_count, true };
	int status = draft_open(&draft, layer->store) ?: copy_flattened(&layers, draft.fd);
	if (status == 0)
		status = syncfs(draft.fd) < 0 ? -errno : tree_list(&draft.pool, draft.fd, &parts);
	for (size_t i = 0; status == 0 && i < parts.count; i++) {
		const char *name = parts.items[i];
		if (renameat2(draft.fd, name, layer->data_fd, name, RENAME_EXCHANGE) < 0 &&
		    (errno != ENOENT || renameat(draft.fd, name, layer->data_fd, name) < 0))
			status = -errno;
	}
	if (draft.fd >= 0)
		tree_remove(AT_FDCWD, draft.path);
	if (status < 0)
		return fail(err, status, "copy the changes of '%s' out of its sealed layers",
			    layer->name);
	records_set(&layer->pool, layer->metadata, SEALED_WHOLE_KEY, "yes");
	return layer_save(layer, err) ?: layer_load(layer, err);
}
