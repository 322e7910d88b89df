#include "changes/mount/host_ctimes.h"

static void add_entry(struct host_ctimes *ctimes, const struct entry *entry)
{
	int64_t ctime_ns = ctime_latest(entry->ctime_ns);
	if (ctime_ns > ctimes->newest_ns)
		ctimes->newest_ns = ctime_ns;
	ctimes->is_partial |=
		entry->flags & (ENTRY_RACY | ENTRY_BULK | ENTRY_CLOSED | ENTRY_SKIPPED);
}

static void add_folder(struct host_ctimes *ctimes, const struct folder *folder)
{
	add_entry(ctimes, &folder->entry);
	FOR_EACH_FILE (file, folder)
		add_entry(ctimes, &file->entry);
	for (size_t i = 0; i < folder->folder_count; i++)
		add_folder(ctimes, folder->folders[i]);
}

struct host_ctimes host_ctimes_find(const struct layer *layer, const struct manifest *manifest)
{
	struct host_ctimes ctimes = { 0 };
	for (size_t i = 0; i < layer->root_count; i++) {
		const struct folder *top = manifest_folder(manifest, layer->roots[i]);
		if (!top)
			return HOST_CTIMES_UNKNOWN;
		add_folder(&ctimes, top);
	}
	return ctimes;
}
