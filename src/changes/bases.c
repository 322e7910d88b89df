/*
 * An overlay keeps no base. So a host file counts as changed if its ctime, which no one can set, is
 * later than the layer's beginning. When a run ends, the files that pass that test get a stamp, and
 * small ones a copy. From then on, the user's edits to those can be merged. Once each path has its
 * verdict in the stamps, the layer can begin anew, as it does before each command.
 */
#include <inttypes.h>
#include <sha2.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "changes/libgit2/client.h"
#include "changes/review.h"

#define DIGESTED_BYTES_MAX (64 * MIB)

/* A stamp that no file has. */
#define STAMP_CHANGED "?"

/* Beside its stamp, a path may have these records. */
#define MEANING "meaning "
#define UNCHANGED "unchanged "
#define CONFLICT "conflict "
#define SPENT "spent "
static const char *const NOTES[] = { MEANING, UNCHANGED, CONFLICT, SPENT };

/* Replacing one name of a file changes the ctime of its other names, so this leaves that out. */
static const char *light_stamp(struct pool *pool, const struct stat *st)
{
	if (!st->st_mode)
		return STAMP_ABSENT;
	if (S_ISDIR(st->st_mode))
		return pool_printf(pool, "%o %ju;", st->st_mode, (uintmax_t)st->st_ino);
	return pool_printf(pool, "%o %ju %jd %" PRId64 ";", st->st_mode, (uintmax_t)st->st_ino,
			   (intmax_t)st->st_size, clock_ns(st->st_mtim));
}

static const char *stamp(struct pool *pool, const struct stat *st)
{
	const char *light = light_stamp(pool, st);
	return st->st_mode && !S_ISDIR(st->st_mode)
		       ? pool_printf(pool, "%s%" PRId64, light, clock_ns(st->st_ctim))
		       : light;
}

static mode_t mode_in(const char *stamp_text)
{
	return (mode_t)strtoul(stamp_text, NULL, 8);
}

const char *bases_digest(struct pool *pool, const char *bytes, size_t size)
{
	char hex[SHA256_DIGEST_STRING_LENGTH];
	return pool_string(pool, SHA256Data((const uint8_t *)bytes, size, hex));
}

/* The sandbox's side. A snapshot or a fork gives it another inode. */
static const char *own_stamp(struct pool *pool, const struct stat *st)
{
	if (!st->st_mode || S_ISDIR(st->st_mode))
		return pool_printf(pool, "%o", st->st_mode);
	return pool_printf(pool, "%o %jd %" PRId64, st->st_mode, (intmax_t)st->st_size,
			   clock_ns(st->st_mtim));
}

static const char *get_note(struct review *review, const char *kind, const struct change *change)
{
	AUTO_POOL struct pool pool = { 0 };
	return records_get(review->stamps, pool_printf(&pool, "%s%s", kind, change->key));
}

static void set_note(struct review *review, const char *kind, const struct change *change,
		     const char *value)
{
	records_set(&review->pool, review->stamps,
		    pool_printf(&review->pool, "%s%s", kind, change->key), value);
}

void bases_forget_notes(struct review *review, const struct change *change)
{
	AUTO_POOL struct pool pool = { 0 };
	for (size_t i = 0; i < COUNT_OF(NOTES); i++)
		json_object_del(review->stamps, pool_printf(&pool, "%s%s", NOTES[i], change->key));
	review->pool.failed |= pool.failed;
}

void bases_forget(struct review *review, const struct change *change)
{
	bases_forget_notes(review, change);
	json_object_del(review->stamps, change->key);
}

/* Of a file's content or a link's target; or "". */
static const char *digest_file(struct pool *pool, int root_fd, const char *path)
{
	AUTO_TEXT struct text text = { 0 };
	return tree_read(root_fd, path, DIGESTED_BYTES_MAX, &text) < 0
		       ? ""
		       : bases_digest(pool, text_string(&text), text.size);
}

void bases_record_unchanged(struct review *review, const struct change *change)
{
	struct pool *pool = &review->pool;
	set_note(review, UNCHANGED, change,
		 pool_printf(pool, "%s=%s", own_stamp(pool, &change->own),
			     digest_file(pool, change->own_fd, change->path)));
}

/* A checkout may have written it again. */
bool bases_is_unchanged(struct review *review, const struct change *change)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *known = get_note(review, UNCHANGED, change),
		   *digest = known ? strchr(known, '=') : NULL;
	if (!digest || mode_in(known) != change->own.st_mode)
		return false;
	return after_prefix(known, own_stamp(&pool, &change->own)) == digest ||
	       (digest[1] && same(digest + 1, digest_file(&pool, change->own_fd, change->path)));
}

void bases_record_spent(struct pool *pool, json_t *stamps, const char *key, const char *time)
{
	records_set(pool, stamps, key, STAMP_ABSENT);
	records_set(pool, stamps, pool_printf(pool, SPENT "%s", key), time);
}

/* The note may have outlived its whiteout. */
bool bases_is_spent(struct review *review, const struct change *change)
{
	const char *known = change->whiteout_ns ? get_note(review, SPENT, change) : NULL;
	return known && strtoll(known, NULL, 10) == change->whiteout_ns &&
	       same(records_get(review->stamps, change->key) ?: "", STAMP_ABSENT);
}

void bases_mark_changed(struct review *review, const struct change *change)
{
	if (!records_get(review->stamps, change->key) || !bases_host_has_changed(review, change))
		records_set(&review->pool, review->stamps, change->key, STAMP_CHANGED);
}

/* By content, since neither a `touch` nor a stash and its pop resolves anything. */
static const char *describe_conflict(struct review *review, const struct change *change)
{
	struct pool *pool = &review->pool;
	return pool_printf(pool, "%s=%s", own_stamp(pool, &change->own),
			   digest_file(pool, review->host_fds[change->root], change->path));
}

void bases_note_conflict(struct review *review, const struct change *change)
{
	set_note(review, CONFLICT, change, describe_conflict(review, change));
}

static bool is_resolved(struct review *review, const struct change *change)
{
	const char *then = get_note(review, CONFLICT, change),
		   *now = then ? describe_conflict(review, change) : NULL;
	return now && !ends_with(now, "=") && !same(now, then) &&
	       strncmp(now, then, strcspn(now, "=") + 1) == 0;
}

/* Its files keep their old times. Adding a name sets both of a folder's times, but moving it only
 * one. */
bool bases_folder_is_moved(const struct review *review, const struct change *change)
{
	const char *known = records_get(review->stamps, change->key),
		   *inode = known ? strchr(known, ' ') : NULL;
	if (records_get(review->journal, change->key))
		return false;
	if (known)
		return !inode || strtoull(inode, NULL, 10) != change->host.st_ino;
	return layer_is_recent(review->layer, &change->host) &&
	       (change->is_made_inside ||
		clock_ns(change->host.st_ctim) != clock_ns(change->host.st_mtim));
}

bool bases_is_written(struct review *review, const struct change *change)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text text = { 0 };
	const char *planned = records_get(review->journal, change->key),
		   *hash = planned ? strchr(planned, '=') : NULL;
	return hash &&
	       tree_read(review->host_fds[change->root], change->path, RECORDS_BYTES_MAX, &text) ==
		       0 &&
	       same(hash + 1, bases_digest(&pool, text_string(&text), text.size));
}

bool bases_host_has_changed(struct review *review, const struct change *change)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct stat *host = &change->host;
	const char *planned = records_get(review->journal, change->key),
		   *known = records_get(review->stamps, change->key);
	if (bases_is_written(review, change))
		return false;

	/* A merge that was planned, and not written, must be made again. */
	if (planned && !strchr(planned, '='))
		return host->st_mode && !S_ISDIR(host->st_mode) &&
		       !same(planned, light_stamp(&pool, host)) &&
		       !(change->is_same && change->is_in_layer);
	if (known)
		return !same(known, stamp(&pool, host));

	/* A folder's times change with what it holds, and that is judged by itself. */
	bool has_own_time =
		!S_ISDIR(host->st_mode) || (S_ISDIR(change->own.st_mode) && !change->is_same);
	return host->st_mode &&
	       (change->is_moved || (has_own_time && layer_is_recent(review->layer, host)));
}

const char *bases_meaning(struct review *review, const struct change *change)
{
	return get_note(review, MEANING, change);
}

bool bases_meaning_has_changed(struct review *review, const struct change *change,
			       const char *meaning, bool may_have_changed)
{
	const char *known = bases_meaning(review, change);
	if (!may_have_changed)
		set_note(review, MEANING, change, meaning);
	return may_have_changed && !(known && same(known, meaning));
}

static const char *base_name(struct pool *pool, const struct change *change, const char *known)
{
	const char *both = pool_printf(pool, "%s %s", known, change->key);
	return pool_printf(pool, REVIEW_BASES "/%s", bases_digest(pool, both, strlen(both)));
}

/* A copy begins with its own hash, so that one which a crash has cut short is never used. */
int bases_read(struct review *review, const struct change *change, struct text *text)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text saved = { 0 };
	const size_t lead = SHA256_DIGEST_STRING_LENGTH;
	const char *known = records_get(review->stamps, change->key);
	if (!known)
		return -ENOENT;
	const struct sealed *sealed = &review->layer->sealed;
	const char *name = base_name(&pool, change, known);
	int status = read_exact(review->layer->data_fd, name, lead + REVIEW_SMALL_BYTES, &saved);
	for (size_t i = 0; status == -ENOENT && i < sealed->workspace_count; i++)
		status = read_exact(sealed->fds[i], name, lead + REVIEW_SMALL_BYTES, &saved);
	if (status < 0 || saved.size < lead ||
	    !same(saved.data, bases_digest(&pool, saved.data + lead, saved.size - lead)))
		return -ENOENT;
	text_add(text, saved.data + lead, saved.size - lead);
	return text->failed ? -ENOMEM : 0;
}

/* A failure only turns a later merge into a conflict. */
static void save_base(struct review *review, const struct change *change, const char *known,
		      const char *content)
{
	AUTO_POOL struct pool pool = { 0 };
	if (!content)
		return;
	mkdirat(review->layer->data_fd, REVIEW_BASES, 0700);
	AUTO_CLOSE int fd = create_exact(review->layer->data_fd, base_name(&pool, change, known),
					 O_WRONLY | O_TRUNC, 0600);
	if (fd >= 0 && write_all(fd, bases_digest(&pool, content, strlen(content)),
				 SHA256_DIGEST_STRING_LENGTH) == 0)
		write_all(fd, content, strlen(content));
}

void bases_record(struct review *review, const struct change *change, const struct stat *st)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *now = stamp(&pool, st);
	if (same(records_get(review->stamps, change->key) ?: "", now))
		return;
	records_set(&review->pool, review->stamps, change->key, now);
	if (!S_ISREG(st->st_mode) || !S_ISREG(change->own.st_mode) || change->git_dir ||
	    change->ignored)
		return;

	/* The user may have saved it again meanwhile. */
	const char *content = review_read_host(review, change->root, change->path);
	struct stat after = review_stat_host(review, change->root, change->path);
	if (same(now, stamp(&pool, &after)))
		save_base(review, change, now, content);
}

void bases_record_content(struct review *review, const struct change *change, const char *content)
{
	const char *known =
		content ? pool_printf(&review->pool, "%o " STAMP_CHANGED, change->own.st_mode)
			: STAMP_CHANGED;
	records_set(&review->pool, review->stamps, change->key, known);
	save_base(review, change, known, content);
}

/* A file that only the sandbox has needs no stamp: whatever the user puts there will be recent. */
void bases_record_all(struct review *review)
{
	const struct change *change;
	FOR_EACH_CHANGE (change, review) {
		bool is_new_folder = S_ISDIR(change->own.st_mode) &&
				     (!change->parent || change->parent->host.st_mode);
		if (change->is_taken_out ||
		    !(change->host.st_mode || is_new_folder || change->whiteout_ns) ||
		    bases_host_has_changed(review, change))
			continue;
		if (change->host.st_mode || is_new_folder)
			bases_record(review, change, &change->host);
		else if (!change->git_dir)
			bases_record_spent(
				&review->pool, review->stamps, change->key,
				pool_printf(&review->pool, "%" PRId64, change->whiteout_ns));
	}
}

/* The sandbox sees such a path as the host has it. */
static void forget_outside_layer(struct review *review)
{
	const char *key;
	json_t *value;
	void *next;
	json_object_foreach_safe(review->stamps, next, key, value)
	{
		if (strchr("01", key[0]) && key[0] && key[1] == '/' &&
		    !json_object_get(review->places, key) && !layer_has(review->layer, key))
			bases_forget(review,
				     &(struct change){ .key = pool_string(&review->pool, key) });
	}
}

void bases_renew(struct review *review)
{
	forget_outside_layer(review);
	const struct change *change;
	FOR_EACH_CHANGE (change, review) {
		bool is_shared = S_ISDIR(change->host.st_mode) &&
				 change->host.st_mode == change->own.st_mode && change->is_in_layer;
		if (change->is_taken_out || (change->is_merged && !change->is_kept))
			continue;
		if (is_shared)
			bases_record(review, change, &change->host);
		else if (change->is_conflict || bases_host_has_changed(review, change))
			bases_mark_changed(review, change);
	}
	bases_record_all(review);
}

static bool merge(struct review *review, struct change *change, mode_t base_mode)
{
	AUTO_TEXT struct text base = { 0 }, host = { 0 }, own = { 0 };
	if (!S_ISREG(change->own.st_mode) || bases_read(review, change, &base) < 0 ||
	    tree_read(change->own_fd, change->path, REVIEW_SMALL_BYTES, &own) < 0)
		return false;
	change->has_base = true;
	if (same_text(&base, &own) && change->own.st_mode == base_mode)
		return change->is_same = true;
	if (!S_ISREG(change->host.st_mode) ||
	    tree_read(review->host_fds[change->root], change->path, REVIEW_SMALL_BYTES, &host) <
		    0 ||
	    strlen(text_string(&host)) != host.size || strlen(text_string(&own)) != own.size)
		return false;

	AUTO_TEXT struct text merged = { 0 };
	change->is_merged = libgit2_merge(&base, &host, &own, &merged);
	if (change->is_merged) {
		change->own.st_mode = change->own.st_mode == base_mode ? change->host.st_mode
								       : change->own.st_mode;
		change_set_content(review, change, text_string(&merged), merged.size);
	}

	return change->is_merged;
}

static void reconcile(struct review *review, struct change *change)
{
	if (change->is_same || (change->is_same = bases_is_written(review, change)) ||
	    !bases_host_has_changed(review, change))
		return;
	mode_t base_mode = mode_in(records_get(review->stamps, change->key) ?: "");
	if (S_ISDIR(change->host.st_mode) && S_ISDIR(base_mode) && change->own.st_mode == base_mode)
		change->is_same = true;
	else
		change->is_conflict = !merge(review, change, base_mode);
	change->is_resolved = change->is_conflict && is_resolved(review, change);
}

void bases_reconcile(struct review *review, struct change *change)
{
	reconcile(review, change);

	/* A folder that was only pinned is needed once the sandbox has put something in it. */
	for (struct change *folder = change->parent;
	     !change->is_same && change->own.st_mode && folder && folder->is_same &&
	     !S_ISDIR(folder->host.st_mode);
	     folder = folder->parent) {
		folder->is_same = false;
		folder->is_conflict = folder->host.st_mode;
	}
}

const char *bases_journal_entry(struct review *review, const struct change *change)
{
	struct pool *pool = &review->pool;
	const char *light = light_stamp(pool, &change->host);
	return change->content
		       ? pool_printf(pool, "%s=%s", light,
				     bases_digest(pool, change->content, change->content_size))
		       : light;
}

bool bases_is_as_planned(const struct change *change, const struct stat *now)
{
	AUTO_POOL struct pool pool = { 0 };
	return same(light_stamp(&pool, &change->host), light_stamp(&pool, now));
}
