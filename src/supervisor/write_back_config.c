/* A three-way merge, key by key, of the sandbox's copy of a git config into the host's. */
#include <linux/falloc.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "supervisor/write_back.h"
#include "workspace/git/keys.h"

#define LOCK_TRIES 50
#define LOCK_RETRY_MS 10

struct merge {
	struct pool pool;
	const struct config_copy *copy;
	struct result *result;
	bool takes_unsafe;
	struct gitconfig wanted;  /* the copy at the end of the run */
	struct gitconfig changed; /* one entry for each key that the command changed */
	struct gitconfig current; /* the host's file now, and then the addresses taken */
	struct gitconfig removed, added;
};

static void note_changes(struct merge *merge, const struct gitconfig *side)
{
	for (size_t i = 0; i < side->count; i++) {
		const struct gitconfig_entry *key = &side->entries[i];
		if (key->name && !gitconfig_agree(&merge->copy->shown, &merge->wanted, key) &&
		    !gitconfig_has_key(&merge->changed, key))
			gitconfig_add(&merge->pool, &merge->changed, key);
	}
}

static int find_changes(struct merge *merge, const char *text, size_t size, struct error *err)
{
	AUTO_TEXT struct text before = { 0 };
	gitconfig_write(&merge->copy->shown, &before);
	if (size == before.size && same(text, text_string(&before)))
		return 0;

	if (gitconfig_parse(&merge->pool, text, size, &merge->wanted, err) < 0)
		return error_prefix(err, "the sandbox's copy");
	if (merge->wanted.count > 2 * merge->copy->shown.count + WRITE_BACK_CONFIG_CHANGES_MAX)
		return refuse(err, "there are too many");
	note_changes(merge, &merge->wanted);
	note_changes(merge, &merge->copy->shown);
	return pool_check(&merge->pool, err);
}

static bool all_safe(const struct merge *merge, const struct gitconfig *side,
		     const struct gitconfig_entry *key)
{
	for (size_t i = 0; i < side->count; i++)
		if (gitconfig_same_key(&side->entries[i], key) &&
		    !gitkeys_is_safe(&side->entries[i], &merge->current))
			return false;
	return true;
}

static bool has_url(const struct gitconfig *config, struct gitconfig_entry key)
{
	key.name = "url";
	return gitconfig_has_key(config, &key);
}

/* Returns why the change to `key` is held back, or NULL. */
static const char *objection(const struct merge *merge, const struct gitconfig_entry *key)
{
	if (!gitconfig_agree(&merge->copy->host, &merge->current, key))
		return "it was changed outside during the run";

	if (merge->takes_unsafe)
		return NULL;

	/* The next push from the host would go somewhere else, and nothing would look different. */
	bool is_known = has_url(&merge->copy->host, *key) || has_url(&merge->copy->shown, *key);
	if (is_known && (gitkeys_is_address(key) || !has_url(&merge->wanted, *key)))
		return "the sandbox can't move or remove a remote or a submodule";
	if (gitkeys_is_format(key) || !all_safe(merge, &merge->wanted, key) ||
	    !all_safe(merge, &merge->current, key))
		return "it is not known to be safe outside the sandbox";
	return NULL;
}

static void decide(struct merge *merge, const struct gitconfig_entry *key)
{
	if (gitconfig_agree(&merge->current, &merge->wanted, key))
		return;
	const char *name = gitconfig_key_text(&merge->pool, key), *why = objection(merge, key);
	if (why) {
		result_deny(merge->result, ACTION_HELD_BACK, name,
			    "the change to git config %s was not kept: %s. If you want it, make it "
			    "yourself with git config",
			    name, why);
		return;
	}

	gitconfig_add(&merge->pool, &merge->removed, key);
	for (size_t i = 0; i < merge->wanted.count; i++) {
		const struct gitconfig_entry *entry = &merge->wanted.entries[i];
		if (!gitconfig_same_key(entry, key))
			continue;
		gitconfig_add(&merge->pool, &merge->added, entry);
		if (gitkeys_is_address(entry))
			gitconfig_add(&merge->pool, &merge->current, entry);
	}
}

/* Keys that choose where the next push goes are told with their values. */
static void announce(struct merge *merge)
{
	AUTO_TEXT struct text list = { 0 };
	for (size_t i = 0; i < merge->added.count; i++) {
		const struct gitconfig_entry *entry = &merge->added.entries[i];
		bool steers = gitkeys_is_address(entry) || ends_with(entry->name, "remote");
		text_printf(&list, "%s%s%s%s", list.size ? ", " : "",
			    gitconfig_key_text(&merge->pool, entry), steers ? "=" : "",
			    steers ? entry->value : "");
	}
	for (size_t i = 0; i < merge->removed.count; i++)
		if (!gitconfig_has_key(&merge->added, &merge->removed.entries[i]))
			text_printf(&list, "%s%s (removed)", list.size ? ", " : "",
				    gitconfig_key_text(&merge->pool, &merge->removed.entries[i]));

	struct pool *pool = &merge->result->pool;
	strings_add(pool, &merge->result->notes,
		    pool_printf(pool, "kept changes to git config: %s", text_string(&list)));
}

/* In place, not by rename: that would uncover the file in every other sandbox on this repository.
 */
static int overwrite(int fd, const struct text *text)
{
	if (text->failed)
		return -ENOMEM;
	if (text->size > 0 && fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)text->size) < 0 &&
	    errno != EOPNOTSUPP)
		return -errno;
	if (lseek(fd, 0, SEEK_SET) < 0)
		return -errno;
	int status = write_all(fd, text_string(text), text->size);
	return status == 0 && ftruncate(fd, (off_t)text->size) < 0 ? -errno : status;
}

/* Leaves `merge->removed` empty if there is nothing to change. */
static int merge_text(struct merge *merge, const struct text *text, struct text *edited,
		      struct error *err)
{
	if (gitconfig_parse(&merge->pool, text_string(text), text->size, &merge->current, err) < 0)
		return err->code;
	const struct gitconfig parsed = merge->current;

	/* Addresses first: other keys are safe only if their remote has one. */
	for (int addresses = 1; addresses >= 0; addresses--)
		for (size_t i = 0; i < merge->changed.count; i++)
			if (gitkeys_is_address(&merge->changed.entries[i]) == addresses)
				decide(merge, &merge->changed.entries[i]);
	gitconfig_edit(text, &parsed, &merge->removed, &merge->added, edited);
	return pool_check(&merge->pool, err);
}

static int merge_locked(struct merge *merge, int folder_fd, const char *name, struct error *err)
{
	AUTO_TEXT struct text text = { 0 }, edited = { 0 };
	AUTO_CLOSE int fd = open_regular(folder_fd, name, O_RDWR);
	int status = fd < 0 ? fd : read_all(fd, GITCONFIG_BYTES_MAX, &text);
	if (status < 0)
		return fail(err, status, "read it");
	if ((status = merge_text(merge, &text, &edited, err)) < 0 || merge->removed.count == 0)
		return status;
	status = overwrite(fd, &edited);
	if (status < 0)
		return fail(err, status, "write it");
	announce(merge);
	return 0;
}

/* Holds git's own lock on the file meanwhile. */
static int merge_into_host(struct merge *merge, struct error *err)
{
	const char *path = merge->copy->host_path, *name = path_name(path);
	const char *lock = pool_printf(&merge->pool, "%s.lock", name);
	AUTO_CLOSE int folder_fd = open_exact(AT_FDCWD, path_parent(&merge->pool, path), O_PATH);
	AUTO_CLOSE int lock_fd = folder_fd < 0 ? folder_fd : -EEXIST;
	for (int attempt = 0; lock_fd == -EEXIST && attempt < LOCK_TRIES; attempt++) {
		clock_sleep_ms(attempt > 0 ? LOCK_RETRY_MS : 0);
		lock_fd = create_exact(folder_fd, lock, O_WRONLY | O_EXCL, 0644);
	}
	if (lock_fd < 0)
		return fail(err, lock_fd, "create %s.lock", path);

	int status = merge_locked(merge, folder_fd, name, err);
	unlinkat(folder_fd, lock, 0);
	return status;
}

static void start_afresh(struct config_copy *copy, const struct text *shown)
{
	struct config_copy next = { copy->host_path, copy->scratch_path };
	struct error ignored;
	AUTO_TEXT struct text host = { 0 };
	if (read_exact(AT_FDCWD, copy->host_path, GITCONFIG_BYTES_MAX, &host) < 0 ||
	    gitconfig_parse(&next.pool, pool_text(&next.pool, &host), host.size, &next.host,
			    &ignored) < 0 ||
	    gitconfig_parse(&next.pool, pool_text(&next.pool, shown), shown->size, &next.shown,
			    &ignored) < 0) {
		pool_free(&next.pool);
		return;
	}
	pool_free(&copy->pool);
	*copy = next;
}

void write_back_config(struct config_copy *copy, int scratch_fd, struct result *result)
{
	struct merge merge = { .copy = copy, .result = result };
	struct error err;
	AUTO_TEXT struct text text = { 0 };
	int status = read_exact(scratch_fd, copy->scratch_path, GITCONFIG_BYTES_MAX, &text);
	if (status < 0)
		fail(&err, status, "read the sandbox's copy");
	if (status < 0 || find_changes(&merge, text_string(&text), text.size, &err) < 0 ||
	    (merge.changed.count > 0 && merge_into_host(&merge, &err) < 0))
		result_deny(result, ACTION_HELD_BACK, copy->host_path,
			    "the changes to %s were not kept: %s", copy->host_path, err.text);
	else if (merge.changed.count > 0)
		start_afresh(copy, &text);
	pool_free(&merge.pool);
}

int write_back_merge_config(const struct config_copy *copy, const char *wanted, bool takes_unsafe,
			    const struct text *current, struct text *edited, struct result *result,
			    struct error *err)
{
	struct merge merge = { .copy = copy, .result = result, .takes_unsafe = takes_unsafe };
	int status = find_changes(&merge, wanted, strlen(wanted), err)
			     ?: merge_text(&merge, current, edited, err);
	status = status ?: merge.removed.count > 0;
	pool_free(&merge.pool);
	return status;
}
