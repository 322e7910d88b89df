/*
 * A named sandbox on disk, in sandboxes/NAME:
 *
 *   layer/facts      where it belongs, when it began, and the sealed layer beneath it
 *   layer/0, 1       what was written over each root, as overlayfs keeps it
 *   layer/...        what is known of the host's files, and changes to git config
 *   layer/home, root, kept   a lasting sandbox's own files
 *   recipe, log, control     its options, its audit log, and its server's socket
 *   used             empty; its time is when a state was last taken from here
 *   snapshots/TAG    a layer like that one, on the same sealed layers; see sealed.h
 *   discarded/TIME   what gave way in an apply's conflicts
 *   scratch          what a run or a command needs meanwhile
 *
 * A command that changes any of it holds a lock on the folder.
 */
#pragma once

#include <sys/stat.h>

#include "store/sealed.h"

#define LAYER_ROOTS_MAX 2 /* the workspace, and its git folder if that lies elsewhere */

#define LAYER_SANDBOXES "sandboxes"
#define LAYER_DATA "layer"
#define LAYER_SCRATCH "scratch"
#define LAYER_SNAPSHOTS "snapshots"
#define LAYER_DRAFT "draft"         /* what format 1 left of a copy that was cut off */
#define LAYER_TRASH "trash"         /* what an apply is removing */
#define LAYER_DISCARDED "discarded" /* the sides that gave way in conflicts */
#define LAYER_LOG "log.jsonl"
#define LAYER_METADATA SEALED_FACTS
#define LAYER_USED "used"
#define LAYER_HOME "home"
#define LAYER_KEPT "kept"
#define LAYER_WORK ".work"      /* after the name of an overlay's upper folder */
#define LAYER_COPIED "copied"   /* the last copy of it that was made while it was in use */
#define LAYER_SHADOWS "shadows" /* see changes/shadows.h */
#define LAYER_MOUNTED "mounted" /* in the metadata, until a run has ended in good order */
#define LAYER_CONFIGS "configs" /* "host PATH", "shown PATH" and "wanted PATH" */
#define LAYER_STAMPS                                                                               \
	"stamps" /* how the host had each path when it was last known to be the base               \
		  */
#define LAYER_JOURNAL "journal" /* there while an apply is under way */
#define LAYER_RISKY "risky "    /* before a path in the metadata; the value says what it is */
#define LAYER_HEAD "head" /* in the metadata: the host's HEAD when the sandbox last followed it */
#define LAYER_COMMIT "commit" /* and what that led to */
#define LAYER_OPAQUE_XATTR "user.overlay.opaque"
#define LAYER_ORIGIN_XATTR "user.overlay.origin"

struct layer {
	struct pool pool;
	const char *store, *name, *path;
	const char *place;       /* of what is loaded: LAYER_DATA, or a snapshot */
	int all_fd, fd, data_fd; /* of sandboxes, NAME and layer; or -1 */
	json_t *metadata;

	/* From the metadata. */
	const char *roots[LAYER_ROOTS_MAX];
	size_t root_count; /* 0 for a lasting sandbox with no --cow */
	bool is_lasting;
	bool is_passing;    /* it lies among the drafts; see changes/mount/passing.h */
	bool skips_summary; /* its server stops only for it to be sealed, replaced or removed */
	bool is_copy;       /* each run works on a whole copy, since overlayfs can't serve */
	int64_t began_ns, used_ns;
	struct sealed sealed; /* what it lies on */

	bool skips_sync; /* layer_save() doesn't wait for the disk */
};

#define AUTO_LAYER __attribute__((cleanup(layer_close)))
#define LAYER_CLOSED ((struct layer){ .all_fd = -1, .fd = -1, .data_fd = -1 })

void layer_close(struct layer *layer);

/* Opens the sandbox's folder, unlocked. Returns -ENOENT if there is none, unless it `creates` one.
 */
int layer_find(struct layer *layer, const char *store, const char *name, bool creates,
	       struct error *err);

int layer_find_passing(struct layer *layer, const char *store, const char *id, struct error *err);

/* Waits `timeout_ms` at most, and then returns -EBUSY. */
int layer_lock(struct layer *layer, unsigned timeout_ms, struct error *err);
#define LAYER_TIMEOUT_MS 2000

/* Reads the metadata, and holds the sealed layers. Returns -ENOENT if there is none yet. */
int layer_load(struct layer *layer, struct error *err);

/* The same for a snapshot, which needs no lock. For an overlay on it, see sealed_lowers(). */
int layer_load_snapshot(struct layer *layer, const char *tag, struct error *err);
int layer_refuse_snapshot(const struct layer *layer, const char *tag, struct error *err);

/* The NAME of NAME[@TAG]. Sets `*tag`, to NULL if there is none. */
const char *layer_split_name(struct pool *pool, const char *word, const char **tag);

/* Finds and loads the sandbox or the snapshot that NAME[@TAG] means. It takes no lock. */
int layer_open_state(struct layer *layer, const char *store, const char *word, struct error *err);

/* For a new layer, which counts as used now. Returns a negative errno on failure. */
int layer_write_facts(int folder_fd, const json_t *metadata, bool is_durable);

/* Saves the metadata, with `used_ns` as now. */
int layer_save(struct layer *layer, struct error *err);

/* Makes `used_ns` now, with no need of the lock. */
void layer_note_use(const struct layer *layer);

/* For a name that is wanted for a new sandbox. */
int layer_refuse_taken(const struct layer *layer, struct error *err);

/* Fails if an apply was cut off. */
int layer_check_journal(const struct layer *layer, struct error *err);

/* Takes the name away at a stroke, and then frees the space. */
int layer_remove(struct layer *layer, struct error *err);

/* "0" or "1". */
const char *layer_root_name(size_t root);

/* Whether this entry of an upper folder stands for a deletion. */
bool layer_is_whiteout(const struct layer *layer, const struct stat *st);

int layer_make_whiteout(const struct layer *layer, int folder_fd, const char *name);

/* Whether a sealed layer has anything at a key such as "0/a/b"; or a negative errno. */
int layer_is_sealed(const struct layer *layer, const char *key);

/* Whether any layer may have, other than a shadow. */
bool layer_has(const struct layer *layer, const char *key);

/* A shadow is one for as long as this stays the same. A whiteout's is that of no file. */
const char *layer_shadow_stamp(struct pool *pool, const struct stat *st);

/* Whether a file may have changed after that time. */
bool layer_is_later(const struct stat *st, int64_t since_ns);

/* Whether a file of the host's may have changed since the layer began. */
bool layer_is_recent(const struct layer *layer, const struct stat *st);

/*
 * Where the layer lies over something of the host's: whether the host's side has changed since the
 * layer began, and whether the sandbox's has since `since_ns`. A whiteout over nothing counts for
 * the latter. In doubt, each says yes.
 */
bool layer_host_has_changed(const struct layer *layer);
bool layer_own_has_changed(const struct layer *layer, int64_t since_ns);

/* Whether this upper folder hides all that the host has in its place; or a negative errno. */
int layer_is_opaque(int folder_fd);

/* Gives `name` in one folder the ACLs and user attributes that it has in another. Returns a
 * negative errno on failure. */
int layer_copy_xattrs(int from_fd, int to_fd, const char *name);

#define NS_PER_MS 1000000

int64_t layer_now_ns(void);
