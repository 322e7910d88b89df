#include "workspace/aside.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/records.h"
#include "base/tree.h"

static const char *const STATES[] = { "", "disarmed", "conflict", "accepted", "replaced" };

struct aside aside_find(struct pool *pool, const char *state_folder, const char *digest)
{
	struct aside aside = { .kept_at = pool_printf(pool, "%s/" ASIDE_FOLDER "/%s", state_folder,
						      digest) };
	struct error err;
	json_t *about =
		records_load(AT_FDCWD, pool_printf(pool, "%s" ASIDE_ABOUT, aside.kept_at), &err);
	if (!about)
		pool_note(pool, err.code, aside.kept_at);
	aside.path = pool_string(pool, json_text(about, "path"));
	aside.what = pool_string(pool, json_text(about, "what"));
	aside.mode = (mode_t)strtoul(json_text(about, "mode"), NULL, 8);
	aside.time_ns = strtoll(json_text(about, "time"), NULL, 10);
	for (enum aside_state state = 0; path_is_clean(aside.path) && state < COUNT_OF(STATES);
	     state++)
		if (same(STATES[state], json_text(about, "state")))
			aside.state = state;
	json_decref(about);
	return aside;
}

static int save_content(int folder_fd, const char *digest, const struct text *content)
{
	/* It is not truncated: what is there already is the same. */
	AUTO_CLOSE int fd = create_exact(folder_fd, digest, O_WRONLY, 0600);
	int status = fd < 0 ? fd : write_all(fd, text_string(content), content->size);
	return status == 0 && fsync(fd) < 0 ? -errno : status;
}

int aside_save(struct pool *pool, const char *state_folder, struct aside *aside,
	       const struct text *content, struct error *err)
{
	const char *folder = path_join(pool, state_folder, ASIDE_FOLDER),
		   *digest = store_digest(pool, aside->path, content);
	aside->kept_at = path_join(pool, folder, digest);
	aside->time_ns = clock_real_ns();

	json_t *about = json_object();
	records_set(pool, about, "path", aside->path);
	records_set(pool, about, "what", aside->what);
	records_set(pool, about, "state", STATES[aside->state]);
	records_set(pool, about, "mode", pool_printf(pool, "%o", aside->mode));
	records_set(pool, about, "time", pool_printf(pool, "%" PRId64, aside->time_ns));

	AUTO_CLOSE int fd = make_own_folder(folder) ?: open_exact(AT_FDCWD, folder, O_PATH);
	int status = pool->failed ? -ENOMEM : fd;
	if (status >= 0)
		status = save_content(fd, digest, content);
	if (status < 0)
		fail(err, status, "write %s", aside->kept_at);
	else
		status = records_save(fd, pool_printf(pool, "%s" ASIDE_ABOUT, digest), about, true,
				      err);
	json_decref(about);
	return status;
}

uint64_t aside_prune(const char *state_folder, uint64_t age_ms, bool is_dry)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_CLOSE int fd =
		open_exact(AT_FDCWD, path_join(&pool, state_folder, ASIDE_FOLDER), O_PATH);
	struct strings names = { 0 };
	uint64_t freed = 0;
	tree_list(&pool, fd, &names);
	for (size_t i = 0; i < names.count; i++) {
		struct stat st;
		if (tree_stat(fd, names.items[i], &st) == 0 &&
		    (clock_real_ns() - clock_ns(st.st_mtim)) / 1000000 > (int64_t)age_ms &&
		    (is_dry || unlinkat(fd, names.items[i], 0) == 0))
			freed += (uint64_t)st.st_blocks * S_BLKSIZE;
	}
	return freed;
}
