/*
 * hutch-review compares a sandbox's layer with the host, shows the difference, and applies it. The
 * layer is hostile: no link in it is followed, git is never run, and its config is never obeyed.
 */
#pragma once

#include "changes/merged.h"
#include "store/layer.h"

#define REVIEW_CHANGES_MAX 4000000
#define REVIEW_DEPTH_MAX 2048
#define REVIEW_PATH_BYTES_MAX (64 * KIB)
#define REVIEW_SMALL_BYTES MIB /* of a file that is merged, or is read for its meaning */

#define STAMP_ABSENT "-"
#define REVIEW_BASES "bases" /* beside the stamps: what small text files held */

enum side {
	SIDE_NONE,
	SIDE_OURS,   /* the host's */
	SIDE_THEIRS, /* the sandbox's */
};

/* One path that the layer has, hides, or bears on. */
struct change {
	struct change *parent; /* NULL at the top of a root */
	size_t root;
	const char *key, *path; /* "0/a/b", and "a/b" */
	struct stat host, own;  /* a mode of 0: there is none */
	int64_t whiteout_ns;    /* its mtime, which every copy keeps; or 0 if there is none */
	int own_fd;             /* the root of the layer that has `own` */
	size_t first, end;      /* the indexes of what it holds */
	bool is_in_layer, is_opaque, has_children;
	bool is_made_inside; /* a folder that the overlay didn't copy from the host */
	bool is_same;        /* there is nothing to do */
	bool is_moved;       /* it is, or lies in, a folder that the user has put there since */
	bool is_spent;       /* see bases_is_spent() */
	bool has_base, is_merged, is_conflict;
	bool is_resolved;    /* the user has edited their file since apply named the conflict */
	const char *content; /* to be written in place of the layer's file; or NULL */
	size_t content_size;

	struct change *git_dir; /* the innermost one that it lies in; or NULL */
	bool is_dropped;        /* from a git folder: it is neither applied nor held back */
	bool is_deleted_ref;
	const char *risk;             /* why it is held back; or NULL */
	const char *mark;             /* why it deserves a closer look; or NULL */
	const struct change *ignored; /* the outermost path that git ignores; or NULL */

	const char *branch; /* which brings it in a commit, while the user's HEAD stays; or NULL */
	bool is_ahead;      /* of that commit */
	const char *committed; /* what it then holds in that commit, if that is small; or NULL */

	bool is_chosen, is_kept; /* by apply: to go to the host, and to stay in the layer */
	bool is_declined;        /* by apply: it leaves the layer, and the host's stays */
	enum side losing_side;   /* in a conflict */
	bool is_taken_out;       /* by follow_host() */
};

/* A ref that apply will make, move or delete. A value is a hash, "ref: NAME", or NULL for none. */
struct ref_update {
	const struct change *git_dir;
	const char *name, *old, *new, *arrives_as;
	struct strings commits; /* the hashes of those that no ref of the host's leads to */
	bool is_partial;        /* there are more, or some can't be read */
	bool is_fast_forward;   /* those commits are all that lies between `old` and `new` */
};

struct review {
	struct pool pool;
	struct layer *layer;
	int host_fds[LAYER_ROOTS_MAX], own_fds[LAYER_ROOTS_MAX];
	struct merged stacks[LAYER_ROOTS_MAX]; /* `own_fds`, and the sealed layers beneath */
	json_t *shadows;                       /* the stamp of each; see shadows.h */
	struct change *shadow_changes;         /* those that the walk has passed over */
	size_t shadow_count;
	json_t *stamps, *journal, *places; /* `places` gives the index of each key */
	struct change **changes;           /* a folder comes before what it holds */
	size_t count;
	struct change git_root;        /* stands for root 1, which is a git folder */
	const struct change *checkout; /* the workspace's git folder, if the layer has it */
	bool takes_risks;
	bool skips_new_folders; /* in which the two sides can't meet */
	const char *draft;  /* the name under which apply writes each file. It is the same after a
			       kill */
	const char *prefix; /* of the workspace within its repository, with a slash */
	json_t *held;       /* keys of HEADs and branches that stay as the user has them */
	json_t *configs;    /* what happens to them, as `diff --json` gives it */
	struct ref_update *refs;
	size_t ref_count;
	struct objects *objects;   /* of each repository that has been read */
	const char *unread_branch; /* one whose commits can't be told from the uncommitted work; or
				      NULL */
	struct strings git_notes;  /* what apply will do otherwise than the sandbox had it */
};

#define AUTO_REVIEW __attribute__((cleanup(review_close)))
#define REVIEW_CLOSED ((struct review){ .host_fds = { -1, -1 }, .own_fds = { -1, -1 } })

#define FOR_EACH_CHANGE(change, review)                                                            \
	for (size_t at_ = 0; at_ < (review)->count && ((change) = (review)->changes[at_]); at_++)

#define FOR_EACH_WITHIN(change, review, folder)                                                    \
	for (size_t at_ = (folder)->first;                                                         \
	     at_ < (folder)->end && ((change) = (review)->changes[at_]); at_++)

static inline bool same_text(const struct text *one, const struct text *other)
{
	return one->size == other->size &&
	       memcmp(text_string(one), text_string(other), one->size) == 0;
}

/* layer_walk.c: what differs. */

/* Walks the layer, and the host's folders only where the layer has them. */
int review_walk(struct review *review, struct layer *layer, struct error *err);
void review_close(struct review *review);

/* Whether `host` and `own`, which are `name` in these two folders, are alike. */
bool review_is_same(const struct change *change, int host_fd, int own_fd, const char *name);

/* NULL if the review has no such path. */
struct change *review_find(struct review *review, size_t root, const char *path);

/* The same; but a path that is missing is added, as one that is the same. NULL for want of memory.
 */
struct change *review_touch(struct review *review, size_t root, const char *path);

/* A small file, as the host has it or as the sandbox sees it. NULL if there is none. */
typedef const char *review_read_fn(struct review *review, size_t root, const char *path);
review_read_fn review_read_host, review_read_view;

struct stat review_stat_host(const struct review *review, size_t root, const char *path);

/* What the sandbox sees there; 0 for nothing. */
mode_t review_view_mode(struct review *review, size_t root, const char *path);

/* For messages: relative to the workspace if it lies there. */
const char *review_name(struct review *review, const struct change *change);

/* "added", "modified", "deleted" or "replaced". */
const char *change_status(const struct change *change);

static inline bool change_counts(const struct change *change)
{
	return !change->is_same && !change->is_dropped;
}

/* A merge in git will see to one that a branch brings. */
static inline bool change_has_conflict(const struct change *change)
{
	return change->is_conflict && !change->is_resolved && !change->branch;
}

/* A folder that just comes or goes with what it holds. */
static inline bool change_is_implied(const struct change *change)
{
	return change->has_children && !change->is_conflict &&
	       !(change->host.st_mode && change->own.st_mode);
}

/* Whether it is a file of the working tree, or one in a git folder that is held back or marked. */
static inline bool change_is_shown(const struct change *change)
{
	return change_counts(change) && !change_is_implied(change) &&
	       (!change->git_dir || change->risk || change->mark);
}

/* bases.c: whether the user has changed the same paths. */

bool bases_folder_is_moved(const struct review *review, const struct change *change);
bool bases_host_has_changed(struct review *review, const struct change *change);

/* Whether an apply that was cut off has written this file from memory. */
bool bases_is_written(struct review *review, const struct change *change);

/*
 * For git's files, which are often rewritten to mean the same. `meaning` is what the host's says
 * now, and `may_have_changed` is the verdict by stamps. It is remembered while that is false.
 */
bool bases_meaning_has_changed(struct review *review, const struct change *change,
			       const char *meaning, bool may_have_changed);

const char *bases_meaning(struct review *review, const struct change *change);

const char *bases_digest(struct pool *pool, const char *bytes, size_t size);

/* Merges where both sides have changed a file, or marks a conflict. */
void bases_reconcile(struct review *review, struct change *change);

/* Records the host's side of a path, as `st` describes it, as the base. */
void bases_record(struct review *review, const struct change *change, const struct stat *st);
/* Records the bases of all that the host hasn't changed. */
void bases_record_all(struct review *review);

/* The same, and marks the rest as changed, so that the layer may begin anew. */
void bases_renew(struct review *review);

/* Records a base that the host's file doesn't match. NULL if its content is not known. */
void bases_record_content(struct review *review, const struct change *change, const char *content);

/* Has the host's side count as changed, even once the layer has begun anew. */
void bases_mark_changed(struct review *review, const struct change *change);

/* Has the sandbox's side count as no change, for as long as it stays as it is. */
void bases_record_unchanged(struct review *review, const struct change *change);
bool bases_is_unchanged(struct review *review, const struct change *change);

/*
 * Removing a sealed file leaves a whiteout even if the host has no such file. That is spent: it
 * says nothing of one that the user makes later. `time` is its `whiteout_ns`, spelled out.
 */
void bases_record_spent(struct pool *pool, json_t *stamps, const char *key, const char *time);
bool bases_is_spent(struct review *review, const struct change *change);

/* Records that the user has been told of a conflict, so that their next edit resolves it. */
void bases_note_conflict(struct review *review, const struct change *change);

/* All that is recorded of a path; and all but its base. */
void bases_forget(struct review *review, const struct change *change);
void bases_forget_notes(struct review *review, const struct change *change);

int bases_read(struct review *review, const struct change *change, struct text *text);

/* What the journal says of a change, and whether the host's file is still the one planned for. */
const char *bases_journal_entry(struct review *review, const struct change *change);
bool bases_is_as_planned(const struct change *change, const struct stat *now);

/* risks.c */
void risks_assess(struct review *review, struct change *change);

/* The path within its git folder. */
const char *change_in_git_dir(const struct change *change);

/* Whether it belongs to a rebase, or the like, that is under way. */
bool change_is_of_sequence(const struct change *change);

/* refs.c, reflogs.c, commits.c, checkout.c, side_branch.c, configs.c and ignores.c: the parts that
 * know git. */

void refs_plan(struct review *review, const struct change *git_dir);
bool refs_host_has_moved(struct review *review, size_t root, const char *git_dir, const char *name);

/* A ref's value, whether it is loose or packed, and the commit that HEAD leads to; or NULL. */
const char *refs_read(struct review *review, const struct change *git_dir, const char *name,
		      review_read_fn *read);
const char *refs_read_head(struct review *review, const struct change *git_dir,
			   review_read_fn *read);

void commits_add_ref(struct review *review, const struct change *git_dir, const char *name,
		     const char *old, const char *new, const char *arrives_as);

/* The stashes below the newest, and what an unfinished merge brings in. */
void commits_add_others(struct review *review, const struct change *git_dir);

void checkout_plan(struct review *review, const struct change *git_dir);

/* What HEAD says, and the commit that it leads to. Either may be NULL. */
struct position {
	const char *head, *commit;
};

static inline bool position_is_same(struct position one, struct position other)
{
	return same(one.head ?: "", other.head ?: "") && same(one.commit ?: "", other.commit ?: "");
}

/* Where the sandbox set out from, which is known for the workspace's repository; and where it is.
 */
struct position checkout_base(struct review *review, const struct change *git_dir);
struct position checkout_locate(struct review *review, const struct change *git_dir);

void side_branch_plan(struct review *review, const struct change *git_dir);

/* Whether the sandbox's index lists what the host's did when it was the base; and does now. */
bool checkout_has_base_entries(struct review *review, const struct change *index);
bool checkout_has_same_entries(struct review *review, const struct change *index);
void reflogs_plan(struct review *review, const struct change *git_dir);
int configs_plan(struct review *review, struct error *err);
void ignores_mark(struct review *review);

/* review.c: the walk, and all of the above. */
int review_open(struct review *review, struct layer *layer, struct error *err);

/* "2 added, 1 deleted, 3 commits"; NULL if nothing has changed. */
const char *review_summary(struct review *review);

/* A path beneath a git folder, relative to the root. */
const char *git_dir_path(struct review *review, const struct change *git_dir, const char *name);

/* The one that has its refs and objects, which is another for a linked worktree. */
const struct change *git_dir_common(struct review *review, const struct change *git_dir);

/* Has the change write these bytes. */
void change_set_content(struct review *review, struct change *change, const char *bytes,
			size_t size);

/* Whether the sandbox has done away with this folder of the host's, and all its files will go. */
bool change_is_emptied(const struct review *review, const struct change *folder);

/* Has the folders in such a one go too, so that a file can take its place. */
void change_clear_folder(const struct review *review, const struct change *folder);
