#include "changes/draft.h"

#include "base/path.h"
#include "base/random.h"
#include "base/tree.h"

#define TRIES_MAX 8

/* Until we hold it, a sweep may take it. */
int draft_open(struct draft *draft, const char *store)
{
	struct pool *pool = &draft->pool;
	const char *folder = path_join(pool, store, SEALED_FOLDER);
	if (mkdir(folder, 0700) < 0 && errno != EEXIST)
		return -errno;
	draft->fd = -ENOENT;
	for (int i = 0; draft->fd == -ENOENT && i < TRIES_MAX; i++) {
		draft->id = random_hex(pool, SEALED_ID_BYTES);
		draft->path = path_join(pool, folder, draft->id);
		if (pool->failed)
			return -ENOMEM;
		draft->fd = mkdir(draft->path, 0700) < 0 ? -errno : tree_hold(draft->path);
	}
	return draft->fd < 0 ? draft->fd : 0;
}

int draft_lay_on(struct draft *draft, const char *id, bool has_whole_workspace)
{
	json_auto_t *facts = json_object();
	records_set(&draft->pool, facts, "method", "overlay");
	if (id)
		records_set(&draft->pool, facts, SEALED_KEY, id);
	if (has_whole_workspace)
		records_set(&draft->pool, facts, SEALED_WHOLE_KEY, "yes");
	return draft->pool.failed
		       ? -ENOMEM
		       : records_save(draft->fd, SEALED_FACTS, facts, true, &(struct error){ 0 });
}

void draft_close(struct draft *draft)
{
	close_fd(&draft->fd);
	pool_free(&draft->pool);
}
