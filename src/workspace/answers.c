/* The store's file maps each path to the digest of the host's file, and then the answers. */
#include "workspace/answers.h"

#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/records.h"
#include "workspace/place.h"

/* Valid JSON that no agent writes. */
#define PLACEHOLDER "{  }\n"

static const struct text PLACEHOLDER_TEXT = { (char *)PLACEHOLDER, sizeof(PLACEHOLDER) - 1 };

bool answers_is_placeholder(const struct text *content)
{
	return content->size == PLACEHOLDER_TEXT.size && same(content->data, PLACEHOLDER);
}

int answers_leave_placeholder(const char *path)
{
	AUTO_CLOSE int fd = open_regular(AT_FDCWD, path, O_WRONLY);
	if (fd < 0 || ftruncate(fd, 0) < 0)
		return fd < 0 ? fd : -errno;
	return write_all(fd, PLACEHOLDER, PLACEHOLDER_TEXT.size);
}

static const char *digest_of(struct pool *pool, const struct text *host)
{
	return store_digest(pool, "", answers_is_placeholder(host) ? &(struct text){ 0 } : host);
}

int answers_save(const struct store *store, const char *path, const struct text *host,
		 const char *answers)
{
	AUTO_POOL struct pool pool = { 0 };
	struct error err;
	json_t *all = records_load(store->fd, STORE_ANSWERS, &err) ?: json_object();
	records_set(&pool, all, path, pool_printf(&pool, "%s%s", digest_of(&pool, host), answers));
	int status =
		pool_check(&pool, &err) ?: records_save(store->fd, STORE_ANSWERS, all, false, &err);
	json_decref(all);
	return status;
}

const char *answers_load(const struct store *store, struct pool *pool, const char *path,
			 const struct text *host)
{
	json_t *all = records_load(store->fd, STORE_ANSWERS, &(struct error){ 0 });
	const char *answers = after_prefix(records_get(all, path) ?: "", digest_of(pool, host));
	answers = answers ? pool_string(pool, answers) : NULL;
	json_decref(all);
	return answers;
}

static void put_placeholder(const char *path)
{
	struct stat st;
	AUTO_CLOSE int folder_fd = place_open_parent(path, false);
	if (folder_fd < 0 || stat_exact(folder_fd, path_name(path), &st) != -ENOENT ||
	    fstat(folder_fd, &st) < 0)
		return;
	const struct entry entry = { .mode = S_IFREG | 0644, .uid = st.st_uid, .gid = st.st_gid };
	place_file(folder_fd, path_name(path), &entry, &PLACEHOLDER_TEXT, NULL);
}

static void remove_placeholder(const char *path)
{
	AUTO_TEXT struct text text = { 0 };
	AUTO_CLOSE int folder_fd = place_open_parent(path, false);
	if (read_exact(folder_fd, path_name(path), PLACEHOLDER_TEXT.size, &text) == 0 &&
	    answers_is_placeholder(&text))
		unlinkat(folder_fd, path_name(path), 0);
}

static void for_each_path(const struct store *store, void (*act)(const char *path))
{
	if (faccessat(store->fd, STORE_ANSWERS, F_OK, 0) < 0)
		return;
	const char *path;
	json_t *answers, *all = records_load(store->fd, STORE_ANSWERS, &(struct error){ 0 });
	json_object_foreach (all, path, answers)
		if (path_is_clean(path))
			act(path);
	json_decref(all);
}

void answers_put_placeholders(const struct store *store)
{
	for_each_path(store, put_placeholder);
}

void answers_remove_placeholders(const struct store *store)
{
	for_each_path(store, remove_placeholder);
}
