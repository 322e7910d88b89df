#include "front/serve/registry.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/tree.h"

#define RECORD_BYTES_MAX (4 * MIB)
#define RECORD_SUFFIX ".json"

struct registry_entry {
	struct sandbox sandbox;
	bool is_locked;
	unsigned requests;
};

static void unlock_mutex(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

#define HOLD(registry)                                                                             \
	__attribute__((cleanup(unlock_mutex), unused)) pthread_mutex_t *held = &(registry)->mutex; \
	pthread_mutex_lock(held)

bool secret_matches(const char *given, const char *secret)
{
	unsigned char ours[SHA256_DIGEST_LENGTH], theirs[SHA256_DIGEST_LENGTH];
	return given && SHA256((const unsigned char *)given, strlen(given), theirs) &&
	       SHA256((const unsigned char *)secret, strlen(secret), ours) &&
	       CRYPTO_memcmp(ours, theirs, sizeof(ours)) == 0;
}

int64_t wall_clock_ms(void)
{
	return clock_real_ns() / 1000000;
}

static struct registry_entry *find(const struct registry *registry, const char *id)
{
	for (size_t i = 0; i < registry->count; i++)
		if (strncmp(registry->entries[i].sandbox.id, id, ID_PUBLIC_BYTES) == 0)
			return secret_matches(id, registry->entries[i].sandbox.id)
				       ? &registry->entries[i]
				       : NULL;
	return NULL;
}

static void copy_out(const struct registry_entry *entry, struct sandbox *sandbox)
{
	*sandbox = entry->sandbox;
	json_incref(sandbox->config);
}

void sandbox_release(struct sandbox *sandbox)
{
	struct registry *registry = sandbox->locked_in;
	if (registry) {
		HOLD(registry);
		find(registry, sandbox->id)->is_locked = false;
		pthread_cond_broadcast(&registry->unlocked);
	}
	json_decref(sandbox->config);
	*sandbox = (struct sandbox){ 0 };
}

void sandbox_configure(struct sandbox *sandbox, const char *name, json_t *value)
{
	json_t *config = json_copy(sandbox->config) ?: json_object();
	if (value)
		json_object_set_new(config, name, value);
	else
		json_object_del(config, name);
	json_decref(sandbox->config);
	sandbox->config = config;
}

static int append(struct registry *registry, struct registry_entry entry, struct error *err)
{
	HOLD(registry);
	struct registry_entry *entries =
		reallocarray(registry->entries, registry->count + 1, sizeof(entry));
	if (!entries)
		return fail(err, -ENOMEM, "note a sandbox");
	registry->entries = entries;
	entries[registry->count++] = entry;
	return 0;
}

static int load(struct registry *registry, const char *file, struct error *err)
{
	AUTO_TEXT struct text text = { 0 };
	int status = read_exact(registry->folder_fd, file, RECORD_BYTES_MAX, &text);
	if (status < 0)
		return fail(err, status, "read it");

	/* A power cut can leave a new record empty. Its sandbox shows in `hutch ls`. */
	if (text.size == 0)
		return unlinkat(registry->folder_fd, file, 0) < 0 ? fail(err, -errno, "remove it")
								  : 0;
	struct sandbox sandbox;
	return record_parse(text.data, text.size, &sandbox, err)
		       ?: append(registry, (struct registry_entry){ sandbox }, err);
}

int registry_open(struct registry *registry, int folder_fd, struct error *err)
{
	*registry =
		(struct registry){ folder_fd, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };
	AUTO_POOL struct pool pool = { 0 };
	struct strings files = { 0 };
	int status = tree_list(&pool, folder_fd, &files);
	if (status < 0)
		return fail(err, status, "list the server's records");
	for (size_t i = 0; i < files.count; i++)
		if (ends_with(files.items[i], RECORD_SUFFIX) &&
		    load(registry, files.items[i], err) < 0)
			return error_prefix(err, "%s", files.items[i]);
	return 0;
}

int registry_add(struct registry *registry, const char *node, struct sandbox *sandbox,
		 struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	*sandbox = (struct sandbox){ 0 };
	sandbox_identify(sandbox,
			 pool_printf(&pool, "%s%s", random_hex(&pool, ID_NODE_AT / 2), node),
			 random_hex(&pool, TOKEN_BYTES / 2), random_hex(&pool, TOKEN_BYTES / 2));
	if (pool_check(&pool, err) < 0 ||
	    append(registry, (struct registry_entry){ *sandbox, true }, err) < 0)
		return err->code;
	sandbox->locked_in = registry;
	if (registry_save(sandbox, err) == 0)
		return 0;
	registry_remove(sandbox);
	return err->code;
}

bool registry_find(struct registry *registry, const char *id, struct sandbox *sandbox)
{
	HOLD(registry);
	const struct registry_entry *entry = find(registry, id);
	if (entry)
		copy_out(entry, sandbox);
	return entry;
}

static bool lock(struct registry *registry, const char *id, bool waits, struct sandbox *sandbox)
{
	HOLD(registry);
	struct registry_entry *entry;
	while ((entry = find(registry, id)) && entry->is_locked && waits)
		pthread_cond_wait(&registry->unlocked, &registry->mutex);
	if (!entry || entry->is_locked)
		return false;
	entry->is_locked = true;
	copy_out(entry, sandbox);
	sandbox->locked_in = registry;
	return true;
}

bool registry_lock(struct registry *registry, const char *id, struct sandbox *sandbox)
{
	return lock(registry, id, true, sandbox);
}

bool registry_try_lock(struct registry *registry, const char *id, struct sandbox *sandbox)
{
	return lock(registry, id, false, sandbox);
}

static int write_record(int folder_fd, const struct sandbox *sandbox)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *draft = pool_printf(&pool, "%s.new", sandbox->name);
	char *text = record_format(sandbox);
	AUTO_CLOSE int fd =
		text ? create_exact(folder_fd, draft, O_WRONLY | O_TRUNC, 0600) : -ENOMEM;
	int status = fd < 0 ? fd : write_all(fd, text, strlen(text));
	free(text);
	if (status == 0 && renameat(folder_fd, draft, folder_fd,
				    pool_printf(&pool, "%s" RECORD_SUFFIX, sandbox->name)) < 0)
		status = -errno;
	if (status < 0)
		unlinkat(folder_fd, draft, 0);
	return status;
}

int registry_save(const struct sandbox *sandbox, struct error *err)
{
	struct registry *registry = sandbox->locked_in;
	int status = write_record(registry->folder_fd, sandbox);

	/* A full disk must not keep a sandbox from being removed. */
	if (status == 0 || sandbox->state == STATE_UNCLAIMED) {
		HOLD(registry);
		struct sandbox *kept = &find(registry, sandbox->id)->sandbox;
		json_decref(kept->config);
		*kept = *sandbox;
		kept->locked_in = NULL;
		json_incref(kept->config);
	}
	return status < 0 ? fail(err, status, "save the sandbox's record") : 0;
}

void registry_remove(struct sandbox *sandbox)
{
	struct registry *registry = sandbox->locked_in;
	AUTO_POOL struct pool pool = { 0 };
	unlinkat(registry->folder_fd, pool_printf(&pool, "%s" RECORD_SUFFIX, sandbox->name), 0);
	HOLD(registry);
	struct registry_entry *entry = find(registry, sandbox->id);
	json_decref(entry->sandbox.config);
	*entry = registry->entries[--registry->count];
	sandbox->locked_in = NULL;
	pthread_cond_broadcast(&registry->unlocked);
}

bool registry_visit(struct registry *registry,
		    bool (*visit)(const struct sandbox *sandbox, void *context), void *context)
{
	HOLD(registry);
	for (size_t i = 0; i < registry->count; i++)
		if (visit(&registry->entries[i].sandbox, context))
			return true;
	return false;
}

bool registry_claim(struct registry *registry, uint64_t most)
{
	HOLD(registry);
	uint64_t taken = registry->claimed;
	for (size_t i = 0; i < registry->count; i++)
		taken += registry->entries[i].sandbox.state != STATE_UNCLAIMED;
	registry->claimed += taken < most;
	return taken < most;
}

void registry_unclaim(struct registry *registry)
{
	HOLD(registry);
	registry->claimed--;
}

unsigned registry_count_requests(struct registry *registry, const char *id, int change)
{
	HOLD(registry);
	struct registry_entry *entry = find(registry, id);
	return entry ? entry->requests += (unsigned)change : 0;
}
