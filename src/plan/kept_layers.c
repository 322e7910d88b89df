#include "plan/kept_layers.h"

#include "base/fd.h"
#include "base/path.h"
#include "store/layer.h"

/* Whether this layer hides what those beneath it have at `below`. */
static bool hides(struct pool *pool, const char *top, const char *below)
{
	for (const char *path = path_join(pool, top, below); strlen(path) > strlen(top);
	     path = path_parent(pool, path)) {
		AUTO_CLOSE int fd = open_exact(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
		if (fd < 0 ? fd != -ENOENT : layer_is_opaque(fd) != 0)
			return true;
	}
	return false;
}

struct strings kept_layers_find(struct pool *pool, const struct plan *plan, const struct step *kept,
				const char *path)
{
	const struct sealed *sealed = plan->lasting.sealed;
	const char *below = path_below(path, kept->path), *top = kept->source;
	struct strings found = { 0 };
	for (size_t i = 0;; i++) {
		struct stat st;
		const char *own = path_join(pool, top, below);
		if (stat_exact(AT_FDCWD, own, &st) == 0 && !S_ISCHR(st.st_mode) &&
		    (found.count == 0 || S_ISDIR(st.st_mode)))
			strings_add(pool, &found, own);
		if (!sealed || i == sealed->count || hides(pool, top, below))
			return found;
		top = path_join(pool, sealed->paths[i],
				path_below(kept->source, plan_own_layer(plan)));
	}
}
