#include "changes/flatten.h"

#include <stdio.h>
#include <unistd.h>

#include "base/path.h"
#include "changes/copy_layer.h"
#include "changes/draft.h"
#include "store/turn.h"

#define TURN_FLATTENING ".flattening"

/*
 * A layer at the bottom stays as it is while it is larger than all above it together. So a prepared
 * state isn't copied for the sake of the small steps on top of it.
 */
static size_t count_flattened(const struct sealed *sealed)
{
	uint64_t bytes[SEALED_MAX] = { 0 }, above = 0;
	for (size_t i = 0; i < sealed->count; i++)
		above += bytes[i] = walk_size(sealed->fds[i], ".");
	size_t count = sealed->count;
	while (sealed->count - count < FLATTEN_ABOVE / 2 && 2 * bytes[count - 1] > above)
		above -= bytes[--count];
	return count;
}

int flatten_stack(const char *store, const char *id, struct error *err)
{
	AUTO_TURN int turn_fd = turn_take(store, TURN_FLATTENING, TURN_ALONE);
	AUTO_DRAFT struct draft draft = DRAFT_CLOSED;
	AUTO_SEALED struct sealed sealed = { 0 };
	struct pool *pool = &draft.pool;
	json_auto_t *facts = json_pack("{ss}", SEALED_KEY, id);
	if (sealed_hold(&sealed, pool, store, facts, err) < 0)
		return err->code;
	if (sealed.count <= FLATTEN_ABOVE)
		return 0;

	size_t count = count_flattened(&sealed);
	const char *rest = count < sealed.count ? pool_copy(pool, path_name(sealed.paths[count]),
							    (size_t)2 * SEALED_ID_BYTES)
						: NULL;
	const char *path = pool_printf(pool, "%s/" SEALED_FOLDER "/%s" SEALED_FLAT, store, id);
	int status = draft_open(&draft, store)
			     ?: copy_flattened(&(struct flattening){ -1, &sealed, count }, draft.fd)
			     ?: draft_lay_on(&draft, rest, sealed.workspace_count <= count);

	/* The layers that it stands for will go. */
	if (status == 0 && (syncfs(draft.fd) < 0 || rename(draft.path, path) < 0))
		status = -errno;
	return status < 0 ? fail(err, status, "flatten the layers beneath %s", path) : 1;
}
