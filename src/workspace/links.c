/*
 * A write through a hard link changes the file under all its names, and pnpm and uv link their
 * stores into each project. No mount can tell such a write from any other, so the link is broken.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/parallel.h"
#include "base/tree.h"
#include "workspace/place.h"
#include "workspace/rules.h"
#include "workspace/workspace.h"

#define COPIED_BYTES_MAX (256 * MIB)

struct link {
	struct folder *folder;
	const struct file *file;
	bool leads_out;
	int status;
};

/* The names of one file have the same ctime, which tells the file systems apart. */
static int compare_links(const void *left, const void *right)
{
	const struct entry *a = &((const struct link *)left)->file->entry,
			   *b = &((const struct link *)right)->file->entry;
	if (a->inode != b->inode)
		return a->inode < b->inode ? -1 : 1;
	return (a->ctime_ns > b->ctime_ns) - (a->ctime_ns < b->ctime_ns);
}

static void gather(struct workspace *workspace, struct text *links)
{
	FOR_EACH_FOLDER (folder, &workspace->survey.manifest) {
		if (!(folder->root->flags & ROOT_PROJECT) ||
		    folder_has(folder, ENTRY_CLOSED | ENTRY_SKIPPED))
			continue;
		FOR_EACH_FILE (file, folder)
			if (S_ISREG(file->entry.mode) && file->entry.links > 1 &&
			    run_can_change(&workspace->run, folder_path(folder, file->name).text))
				text_add(links, (const char *)&(struct link){ folder, file },
					 sizeof(struct link));
	}
}

/* The watch would see a write to a host-run file under another name late, if at all. */
static void mark_leading_out(struct link *links, size_t count)
{
	qsort(links, count, sizeof(*links), compare_links);
	for (size_t first = 0, end = 0; first < count; first = end) {
		size_t ordinary = 0;
		for (; end < count && compare_links(&links[first], &links[end]) == 0; end++)
			ordinary += !(links[end].file->entry.flags & ENTRY_HOST_RUN);
		for (size_t i = first; i < end; i++)
			links[i].leads_out = ordinary < links[i].file->entry.links;
	}
}

static int copy_over(int folder_fd, const char *name, const char *draft)
{
	struct stat st;
	AUTO_CLOSE int from_fd = open_regular(folder_fd, name, O_RDONLY);
	if (from_fd < 0 || fstat(from_fd, &st) < 0)
		return from_fd < 0 ? from_fd : -errno;
	if ((uint64_t)st.st_size > COPIED_BYTES_MAX)
		return -EFBIG;
	AUTO_CLOSE int fd = create_exact(folder_fd, draft, O_WRONLY | O_EXCL, 0600);
	struct entry entry = entry_of(&st);
	entry.mode &= ~(uint32_t)(S_ISUID | S_ISGID);
	int status = fd < 0 ? fd : tree_copy_content(from_fd, fd, st.st_size);
	status = status ?: place_attributes(fd, &entry);
	if (status == 0 && (futimens(fd, (struct timespec[]){ st.st_atim, st.st_mtim }) < 0 ||
			    renameat(folder_fd, draft, folder_fd, name) < 0))
		return -errno;
	return status;
}

static void break_link(void *context, size_t index)
{
	struct link *link = (struct link *)context + index;
	if (!link->leads_out)
		return;
	char draft[64];
	snprintf(draft, sizeof(draft), ".link-%zu" RULES_DISARMED_SUFFIX, index);
	AUTO_CLOSE int folder_fd = survey_open_folder(link->folder, O_PATH);
	link->status = folder_fd < 0 ? folder_fd : copy_over(folder_fd, link->file->name, draft);
	if (link->status < 0 && folder_fd >= 0)
		unlinkat(folder_fd, draft, 0);
}

size_t links_break(struct workspace *workspace, struct pool *pool, struct strings *stuck,
		   size_t *in_tree)
{
	AUTO_TEXT struct text array = { 0 };
	gather(workspace, &array);
	pool->failed |= array.failed;
	struct link *links = (void *)array.data;
	size_t count = array.size / sizeof(*links), copied = 0;
	if (count == 0)
		return 0;
	mark_leading_out(links, count);
	parallel_for(count, break_link, links);
	for (const struct link *link = links; link < links + count; link++) {
		link->folder->is_dirty |= link->leads_out;
		bool is_copied = link->leads_out && link->status == 0;
		copied += is_copied;
		*in_tree += is_copied && !folder_has(link->folder, ENTRY_IN_GIT);
		if (link->status < 0 && link->status != -ENOENT)
			strings_add(pool, stuck,
				    pool_string(pool,
						folder_path(link->folder, link->file->name).text));
	}
	return copied;
}
