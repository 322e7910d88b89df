/*
 * Takes branches and tags over one by one, whether they are loose or packed on either side. Where
 * the user has moved one too, theirs stays, and the sandbox's gets a branch of its own.
 */
#include "base/path.h"
#include "changes/objects.h"
#include "workspace/git/lines.h"

#define SIDE_BRANCH_TRIES_MAX 100
#define PACKED "packed-refs"

struct refs {
	struct review *review;
	const struct change *git_dir, *packed;
	json_t *host_packed, *own_packed, *deleted;
	json_t *packed_folders; /* which hold a ref of the host's that stays */
};

static bool has_moved(struct review *review, const struct change *loose,
		      const struct change *packed, const char *value)
{
	bool may_have = bases_host_has_changed(review, loose) ||
			(!loose->host.st_mode && value && bases_host_has_changed(review, packed));
	bool moved = bases_meaning_has_changed(review, loose, value ?: "", may_have);
	if (moved)
		bases_mark_changed(review, loose);
	return moved;
}

const char *refs_read(struct review *review, const struct change *git_dir, const char *name,
		      review_read_fn *read)
{
	struct pool *pool = &review->pool;
	if (!same(name, "HEAD"))
		git_dir = git_dir_common(review, git_dir);
	const char *value = strstr(name, "..")
				    ? NULL
				    : gitlines_ref(pool, read(review, git_dir->root,
							      git_dir_path(review, git_dir, name)));
	if (value)
		return value;
	json_t *all = gitlines_packed(
		pool, read(review, git_dir->root, git_dir_path(review, git_dir, PACKED)));
	value = records_get(all, name) ? pool_string(pool, records_get(all, name)) : NULL;
	json_decref(all);
	return value;
}

const char *refs_read_head(struct review *review, const struct change *git_dir,
			   review_read_fn *read)
{
	const char *head = refs_read(review, git_dir, "HEAD", read),
		   *branch = after_prefix(head ?: "", "ref: ");
	return branch ? refs_read(review, git_dir, branch, read) : head;
}

bool refs_host_has_moved(struct review *review, size_t root, const char *git_dir, const char *name)
{
	struct pool *pool = &review->pool;
	const struct change folder = { .path = git_dir };
	const struct change *loose =
		review_touch(review, root, git_dir_path(review, &folder, name));
	const struct change *packed =
		review_touch(review, root, git_dir_path(review, &folder, PACKED));
	if (!loose || !packed)
		return true;
	const char *value = gitlines_ref(pool, review_read_host(review, root, loose->path));
	json_t *all =
		value ? NULL : gitlines_packed(pool, review_read_host(review, root, packed->path));
	bool moved = has_moved(review, loose, packed, value ?: records_get(all, name));
	json_decref(all);
	return moved;
}

static void set_ref(struct refs *refs, struct change *loose, const char *value)
{
	const char *line = pool_printf(&refs->review->pool, "%s\n", value);
	loose->git_dir = (struct change *)refs->git_dir;
	loose->is_dropped = false;
	if (S_ISDIR(loose->host.st_mode))
		change_clear_folder(refs->review, loose);
	change_set_content(refs->review, loose, line, strlen(line));
}

/* Git can't have both "a" and "a/b". */
static bool is_blocked(struct refs *refs, const char *name)
{
	struct review *review = refs->review;
	const struct change *own = review_touch(review, refs->git_dir->root,
						git_dir_path(review, refs->git_dir, name));
	for (const char *outer = name; strchr(outer, '/');) {
		outer = path_parent(&review->pool, outer);
		if (!records_get(refs->deleted, outer) &&
		    (records_get(refs->host_packed, outer) ||
		     review_read_host(review, refs->git_dir->root,
				      git_dir_path(review, refs->git_dir, outer))))
			return true;
	}
	return !own || records_get(refs->packed_folders, name) ||
	       (S_ISDIR(own->host.st_mode) && !change_is_emptied(review, own));
}

static void find_packed_folders(struct refs *refs)
{
	const char *name;
	json_t *hash;
	json_object_foreach (refs->host_packed, name, hash) {
		AUTO_POOL struct pool pool = { 0 };
		for (const char *outer = name;
		     !records_get(refs->deleted, name) && strchr(outer, '/');)
			records_set(&refs->review->pool, refs->packed_folders,
				    outer = path_parent(&pool, outer), "");
		refs->review->pool.failed |= pool.failed;
	}
}

/* HEAD must not name a branch that can't be made. */
static void redirect_head(struct refs *refs, const char *name, const char *side_branch)
{
	struct review *review = refs->review;
	struct change *head = review_find(review, refs->git_dir->root,
					  git_dir_path(review, refs->git_dir, "HEAD"));
	if (head && change_counts(head) && !head->risk &&
	    same(review_read_view(review, head->root, head->path) ?: "",
		 pool_printf(&review->pool, "ref: %s\n", name)))
		set_ref(refs, head, pool_printf(&review->pool, "ref: %s", side_branch));
}

/* Returns the branch's name. One that is taken for something else is left alone. */
static const char *make_side_branch(struct refs *refs, const char *name, const char *value,
				    const char *why)
{
	struct review *review = refs->review;
	struct pool *pool = &review->pool;
	const char *stem = after_prefix(name, "refs/heads/");
	if (!stem)
		stem = after_prefix(name, "refs/") ?: name;
	for (unsigned number = 1; number <= SIDE_BRANCH_TRIES_MAX; number++) {
		const char *side_branch =
			pool_printf(pool, "refs/heads/hutch%s/%s/%s",
				    number > 1 ? pool_printf(pool, "-%u", number) : "",
				    review->layer->name, stem);
		if (is_blocked(refs, side_branch))
			continue;
		struct change *loose =
			review_touch(review, refs->git_dir->root,
				     git_dir_path(review, refs->git_dir, side_branch));
		const char *taken =
			gitlines_ref(pool, review_read_host(review, loose->root, loose->path))
				?: records_get(refs->host_packed, side_branch);
		if (!taken)
			set_ref(refs, loose, value);
		if (taken && !same(taken, value))
			continue;
		strings_add(pool, &review->git_notes,
			    pool_printf(pool, "%s, and the sandbox's arrives as the branch %s", why,
					side_branch + strlen("refs/heads/")));
		return side_branch;
	}
	strings_add(pool, &review->git_notes,
		    pool_printf(pool, "%s, and the sandbox's has no branch. It is %s", why, value));
	return name;
}

/* A copy of packed-refs that has grown stale is not the sandbox's doing. */
static bool was_moved_inside(struct refs *refs, const struct change *loose, const char *name)
{
	struct review *review = refs->review;
	const struct change *log = review_find(
		review, loose->root,
		git_dir_path(review, refs->git_dir, pool_printf(&review->pool, "logs/%s", name)));
	return (loose->is_in_layer && loose->own.st_mode) ||
	       (log && log->is_in_layer && log->own.st_mode);
}

/* By the rules of git-check-ref-format(1). */
static bool is_valid_name(const char *name)
{
	static const char *const FORBIDDEN[] = { "..", "//", "/.", ".lock/", "@{" };
	for (const unsigned char *at = (const unsigned char *)name; *at; at++)
		if (*at <= ' ' || *at == 0x7f || strchr("~^:?*[\\", *at))
			return false;
	for (size_t i = 0; i < COUNT_OF(FORBIDDEN); i++)
		if (strstr(name, FORBIDDEN[i]))
			return false;
	return after_prefix(name, "refs/") && !ends_with(name, "/") && !ends_with(name, ".") &&
	       !ends_with(name, ".lock");
}

static void plan_ref(struct refs *refs, const char *name, bool is_deletion_pass)
{
	struct review *review = refs->review;
	struct pool *pool = &review->pool;
	if (!is_valid_name(name))
		return;
	struct change *loose = review_touch(review, refs->git_dir->root,
					    git_dir_path(review, refs->git_dir, name));
	if (!loose || loose->risk || bases_is_unchanged(review, loose) ||
	    after_prefix(name, "refs/replace/"))
		return;
	const char *old = gitlines_ref(pool, review_read_host(review, loose->root, loose->path))
				  ?: records_get(refs->host_packed, name);
	const char *new = gitlines_ref(pool, review_read_view(review, loose->root, loose->path))
				  ?: records_get(refs->own_packed, name);
	if (same(old ?: "", new ?: "") || is_deletion_pass != !new)
		return;

	const char *side_branch = NULL;
	bool is_theirs = records_get(review->held, loose->key) ||
			 has_moved(review, loose, refs->packed, old);
	bool has_no_room = new &&is_blocked(refs, name);
	if (has_no_room)
		records_set(pool, review->held, loose->key, "");
	if (is_theirs || has_no_room) {
		if (!new && loose->is_in_layer)
			strings_add(pool, &review->git_notes,
				    pool_printf(pool,
						"your %s stays, though the sandbox has deleted it",
						name));
		if (!new || (is_theirs && !was_moved_inside(refs, loose, name)) ||
		    after_prefix(name, "refs/remotes/"))
			return;
		side_branch = make_side_branch(
			refs, name, new,
			pool_printf(pool,
				    has_no_room ? "a ref of yours is in the way of %s"
						: "your %s stays",
				    name));
		if (has_no_room)
			redirect_head(refs, name, side_branch);
	} else if (new) {
		set_ref(refs, loose, new);
	} else {
		if (!S_ISDIR(loose->own.st_mode))
			loose->own = (struct stat){ 0 };
		loose->is_deleted_ref = true;
		loose->git_dir = (struct change *)refs->git_dir;
		loose->is_same = false;
		loose->is_dropped = S_ISDIR(loose->host.st_mode);
		records_set(pool, refs->deleted, name, "");
	}
	commits_add_ref(review, refs->git_dir, name, old, new, side_branch ?: name);
}

/* The host's own file is edited. The sandbox's is never taken whole. */
static void remove_from_packed(struct refs *refs, struct change *packed)
{
	AUTO_TEXT struct text text = { 0 };
	bool has_changed = gitlines_packed_without(
		review_read_host(refs->review, packed->root, packed->path), refs->deleted, &text);
	refs->review->pool.failed |= text.failed;
	packed->git_dir = (struct change *)refs->git_dir;
	packed->is_dropped = !has_changed;
	if (has_changed)
		change_set_content(refs->review, packed, text_string(&text), text.size);
}

static void collect_names(struct refs *refs, bool has_repacked, struct strings *names)
{
	struct review *review = refs->review;
	struct change *change;
	FOR_EACH_WITHIN (change, review, refs->git_dir) {
		if (change->git_dir != refs->git_dir || change->is_same || change->risk ||
		    !after_prefix(change_in_git_dir(change), "refs/"))
			continue;
		if (S_ISREG(change->own.st_mode) || S_ISREG(change->host.st_mode))
			strings_add(&review->pool, names, change_in_git_dir(change));
		change->is_dropped |= !S_ISDIR(change->own.st_mode) || change->host.st_mode ||
				      change->parent->is_dropped;
	}
	const char *name;
	json_t *value, *const sides[] = { refs->host_packed, refs->own_packed };
	for (size_t i = 0; has_repacked && i < COUNT_OF(sides); i++)
		json_object_foreach (sides[i], name, value)
			strings_add(&review->pool, names, name);
	strings_sort(names);
}

/* A commit on a detached HEAD is on no branch. */
static void list_detached(struct refs *refs, const struct change *head)
{
	struct review *review = refs->review;
	const char *new = head && !head->is_same
				  ? gitlines_ref(&review->pool,
						 review_read_view(review, head->root, head->path))
				  : NULL;
	bool stays = new &&records_get(review->held, head->key);
	if (new && !(stays && after_prefix(new, "ref: ")))
		commits_add_ref(review, refs->git_dir, "HEAD",
				gitlines_ref(&review->pool,
					     review_read_host(review, head->root, head->path)),
				new,
				stays ? make_side_branch(refs, "HEAD", new, "your HEAD stays")
				      : "HEAD");
}

static void plan_each(struct refs *refs, const struct strings *names, bool is_deletion_pass)
{
	for (size_t i = 0; i < names->count; i++)
		if (i == 0 || !same(names->items[i], names->items[i - 1]))
			plan_ref(refs, names->items[i], is_deletion_pass);
}

void refs_plan(struct review *review, const struct change *git_dir)
{
	struct change *packed =
		review_touch(review, git_dir->root, git_dir_path(review, git_dir, PACKED));
	if (!packed || packed->risk)
		return;

	struct refs refs = { review,
			     git_dir,
			     packed,
			     gitlines_packed(&review->pool,
					     review_read_host(review, packed->root, packed->path)),
			     gitlines_packed(&review->pool,
					     review_read_view(review, packed->root, packed->path)),
			     json_object(),
			     json_object() };
	struct strings names = { 0 };
	collect_names(&refs, !packed->is_same, &names);
	list_detached(&refs,
		      review_find(review, git_dir->root, git_dir_path(review, git_dir, "HEAD")));

	/* Those that go may make room for others. */
	plan_each(&refs, &names, true);
	find_packed_folders(&refs);
	plan_each(&refs, &names, false);
	remove_from_packed(&refs, packed);
	json_decref(refs.host_packed);
	json_decref(refs.own_packed);
	json_decref(refs.deleted);
	json_decref(refs.packed_folders);
}
