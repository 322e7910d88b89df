/*
 * Each record is a file in the state folder, which no sandbox sees, named for the digest of the
 * path. It has a line with its version, a line with the digest of the content, and then the terms.
 * Version 1 had the path in place of the terms, and is brought up to date when that content is
 * seen.
 */
#include "policy/definition/trust.h"

#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/random.h"
#include "policy/paths.h"
#include "workspace/git/worktrees.h"

#define FOLDER_NAME "trusted"
#define DRAFT_RANDOM_BYTES 8
#define RECORD_BYTES_MAX MIB

static const char *record_path(struct pool *pool, const char *path)
{
	return pool_printf(pool, "%s/" FOLDER_NAME "/%s",
			   paths_state_folder(pool, paths_home(pool)), terms_digest(pool, path));
}

static const char *heading(struct pool *pool, int version, const char *text)
{
	return pool_printf(pool, "hutch trust %d\nsha256 %s\n", version, terms_digest(pool, text));
}

static bool read_record(struct pool *pool, const char *path, struct text *record)
{
	return read_trusted(record_path(pool, path), RECORD_BYTES_MAX, record) == 0;
}

/* srt's settings say more than their options do, so they are trusted by their content alone. */
static void write_record(struct pool *pool, const struct source *source, struct text *record)
{
	text_put(record, heading(pool, TRUST_FORMAT_VERSION, source->text));
	if (source->format == SOURCE_SRT)
		return;
	json_t *terms = json_object();
	terms_add(pool, source, terms);
	records_write(terms, record);
	json_decref(terms);
}

/* NULL if it has none. The caller frees them. */
static json_t *parse_terms(struct pool *pool, const struct text *record)
{
	const char *sample = heading(pool, TRUST_FORMAT_VERSION, "");
	size_t size = strlen(sample);
	if (record->size <= size || memcmp(record->data, sample, strcspn(sample, "\n") + 1) != 0)
		return NULL;
	return records_parse(&(struct text){ record->data + size, record->size - size },
			     &(struct error){ 0 });
}

int trust_record(struct pool *pool, const struct source *source, struct error *err)
{
	const char *store = paths_store(pool), *folder = path_join(pool, store, FOLDER_NAME);
	const char *record = path_join(pool, folder, terms_digest(pool, source->place.path));
	const char *draft =
		pool_printf(pool, "%s.%s", record, random_hex(pool, DRAFT_RANDOM_BYTES));
	AUTO_TEXT struct text content = { 0 };
	write_record(pool, source, &content);
	pool->failed |= content.failed;
	if (pool_check(pool, err) < 0)
		return err->code;
	int status = make_own_folder(store) ?: make_own_folder(folder);
	if (status < 0)
		return fail(err, status, "make %s", folder);

	AUTO_CLOSE int fd = create_exact(AT_FDCWD, draft, O_WRONLY | O_EXCL, 0600);
	status = fd < 0 ? fd : write_all(fd, content.data, content.size);
	if (status == 0 && rename(draft, record) < 0)
		status = -errno;
	if (status == 0)
		return 0;
	unlink(draft);
	return fail(err, status, "write %s", record);
}

/* A record of version 1 holds even if it can't be written again. */
static bool is_for_content(struct pool *pool, const struct text *record,
			   const struct source *source)
{
	if (!source->text)
		return false;
	if (after_prefix(text_string(record), heading(pool, TRUST_FORMAT_VERSION, source->text)))
		return !pool->failed;
	if (!same(text_string(record),
		  pool_printf(pool, "%s%s\n", heading(pool, 1, source->text), source->place.path)))
		return false;
	trust_record(pool, source, &(struct error){ 0 });
	return !pool->failed;
}

bool trust_has_content(struct pool *pool, const struct source *source)
{
	AUTO_TEXT struct text record = { 0 };
	return read_record(pool, source->place.path, &record) &&
	       is_for_content(pool, &record, source);
}

static bool is_within_terms(struct pool *pool, const struct text *record,
			    const struct trust_question *question,
			    struct terms_difference *difference)
{
	const struct source *source = question->source;
	json_t *terms =
		source->text && source->format != SOURCE_SRT ? parse_terms(pool, record) : NULL;
	if (!terms)
		return false;
	*difference = terms_compare(pool, terms, source, &question->grants, question->below,
				    question->all);
	json_decref(terms);
	return difference->new_grants.count == 0 && !difference->lost_guard && !pool->failed;
}

/*
 * A sandbox could have added a worktree in any folder that it shares. The twin's content counts for
 * nothing else, unless a record of version 1 has its digest.
 */
static bool twin_vouches(struct pool *pool, const struct trust_question *question, const char *top,
			 const char *other, const char **doubt)
{
	AUTO_TEXT struct text record = { 0 };
	const char *path = path_join(pool, other, path_below(question->source->place.path, top));
	struct source twin = { 0 };
	struct strings shares = { 0 };
	if (!read_record(pool, path, &record) ||
	    source_read_projects(pool, path, &twin, &(struct error){ 0 }) < 0)
		return false;
	if (is_for_content(pool, &record, &twin)) {
		record.size = 0;
		write_record(pool, &twin, &record);
	}
	setting_list_real_paths(pool, &twin.settings, "write", &shares);
	setting_list_real_paths(pool, question->all, "write", &shares);
	if (path_holder(path_parent(pool, top), &shares))
		*doubt = "it lies in a folder that is shared for writing";
	else if (!is_within_terms(pool, &record, question, &(struct terms_difference){ 0 }))
		*doubt = "its file grants more, or guards less";
	else if (!terms_carry_over(pool, question->source, top, other))
		*doubt = "a path in the file means something else here";
	else
		return !pool->failed;
	return false;
}

static bool is_trusted_in_other_worktree(struct pool *pool, const struct trust_question *question,
					 const char **doubt)
{
	const char *top = worktrees_find_top(pool, path_parent(pool, question->source->place.path));
	const struct strings others = worktrees_list_others(pool, top);
	for (size_t i = 0; i < others.count; i++)
		if (twin_vouches(pool, question, top, others.items[i], doubt))
			return true;
	*doubt = *doubt ?: worktrees_doubt(pool, top);
	return false;
}

enum trust_state trust_look_up(struct pool *pool, const struct trust_question *question,
			       struct terms_difference *difference, const char **doubt)
{
	AUTO_TEXT struct text record = { 0 };
	*doubt = NULL;
	*difference = (struct terms_difference){ question->grants };
	bool has_record = read_record(pool, question->source->place.path, &record);
	if (has_record && (is_for_content(pool, &record, question->source) ||
			   is_within_terms(pool, &record, question, difference)))
		return TRUST_GIVEN;
	if (question->grants.count > 0 && is_trusted_in_other_worktree(pool, question, doubt))
		return TRUST_GIVEN;
	return has_record ? TRUST_OUTDATED : TRUST_NEVER_GIVEN;
}

int trust_forget(struct pool *pool, const char *path, struct error *err)
{
	const char *top = worktrees_find_top(pool, path_parent(pool, path));
	const struct strings others = worktrees_list_others(pool, top);
	bool has_forgotten = false;
	for (size_t i = 0; i <= others.count; i++) {
		const char *record =
			record_path(pool, i < others.count ? path_join(pool, others.items[i],
								       path_below(path, top))
							   : path);
		if (unlink(record) == 0)
			has_forgotten = true;
		else if (errno != ENOENT)
			return fail(err, -errno, "remove %s", record);
	}
	return has_forgotten;
}
