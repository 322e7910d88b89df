#include "changes/merged.h"

#include <sys/xattr.h>

#include "store/layer.h"

void merged_close(struct merged *merged)
{
	while (merged->count > 0)
		close_fd(&merged->fds[--merged->count]);
}

int merged_add(struct merged *merged, int folder_fd, const char *name)
{
	int fd = open_exact(folder_fd, name, O_RDONLY | O_DIRECTORY);
	if (fd < 0)
		return fd;
	merged->layers[merged->count] = (unsigned char)merged->count;
	merged->fds[merged->count++] = fd;
	return 0;
}

int merged_list(struct pool *pool, const struct merged *merged, struct strings *names)
{
	int status = 0;
	for (size_t i = 0; status == 0 && i < merged->count; i++)
		status = tree_list(pool, merged->fds[i], names);
	return status;
}

int merged_find(const struct merged *merged, const char *name, struct stat *st)
{
	*st = (struct stat){ 0 };
	for (size_t i = 0; i < merged->count; i++) {
		int status = tree_stat(merged->fds[i], name, st);
		if (status < 0 || st->st_mode)
			return status ?: (int)i;
	}
	return 0;
}

int merged_enter(const struct merged *outer, const char *name, struct merged *inner)
{
	for (size_t i = 0; i < outer->count && !inner->is_opaque; i++) {
		int status = merged_add(inner, outer->fds[i], name);
		if (status == -ENOENT)
			continue;
		if (status == 0) {
			inner->layers[inner->count - 1] = outer->layers[i];
			status = layer_is_opaque(inner->fds[inner->count - 1]);
		}
		if (status < 0 && status != -ENOTDIR && status != -ELOOP)
			return status;
		inner->is_opaque = status != 0;
	}
	return 0;
}

bool merged_has_origin(const struct merged *merged)
{
	return fgetxattr(merged->fds[merged->count - 1], LAYER_ORIGIN_XATTR, NULL, 0) >= 0;
}
