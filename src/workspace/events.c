#include "workspace/events.h"

#include <stdio.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "workspace/rules.h"
#include "workspace/survey.h"

#define MASK                                                                                       \
	(IN_CREATE | IN_MOVE | IN_DELETE | IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | IN_EXCL_UNLINK)

/* A user's editor needs watches too, and all their programs share a limit. */
#define WATCHES_MAX 16384

#define BUFFER_BYTES (4 * KIB)
#define READS_MAX 1024

enum mark {
	MARK_CHANGED = 1 << 0,
	MARK_GONE = 1 << 2,     /* a new folder may have its name, and even its inode */
	MARK_HOST_RUN = 1 << 1, /* all news of this folder is urgent */
};

static bool needs_watch(const struct folder *folder)
{
	const struct folder *git = folder_git(folder);
	const char *below = git ? path_below(folder->path, git->path) : "";
	return !folder_has(folder, ENTRY_PACKAGES | ENTRY_SKIPPED) &&
	       !after_prefix(below, "objects/") && !after_prefix(below, "lfs/");
}

static bool holds_host_run(const struct manifest *manifest, const struct folder *folder)
{
	for (size_t i = 0; i < manifest->named.count; i++)
		if (path_within(folder->path, manifest->named.items[i]))
			return true;
	return folder_has(folder, ENTRY_IN_GIT) ? same(folder->name, "hooks")
						: rules_host_run(folder->below, true).traits != 0;
}

static bool add_watch(struct events *events, const struct manifest *manifest, struct folder *folder)
{
	char path[32];
	AUTO_CLOSE int fd = survey_open_folder(folder, O_PATH);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	int number = fd < 0 ? -1 : inotify_add_watch(events->fd, path, MASK);
	while (number > 0 && events->marks.size <= (size_t)number && !events->marks.failed)
		text_add(&events->marks, "", 1);
	if (number < 0 || events->marks.failed)
		return fd == -ENOENT;
	folder->watch = number;
	events->marks.data[number] =
		folder->parent && holds_host_run(manifest, folder) ? MARK_HOST_RUN : 0;

	/* It may have changed before it had the watch. */
	events->has_news = true;
	if (!events->has_lost)
		events->marks.data[number] |= MARK_CHANGED;
	return true;
}

/* Where there are too few watches, ignored folders go without. */
void events_watch(struct events *events, struct manifest *manifest)
{
	if (events->fd < 0) {
		events->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
		events->has_lost = events->fd >= 0;
	}
	events->is_whole = events->fd >= 0;
	size_t count = 0;
	for (int ignored = 0; ignored <= 1; ignored++)
		FOR_EACH_FOLDER (folder, manifest)
			if (events->is_whole && folder_has(folder, ENTRY_IGNORED) == ignored &&
			    (folder->watch > 0 || needs_watch(folder)))
				events->is_whole =
					count++ < WATCHES_MAX &&
					(folder->watch > 0 || add_watch(events, manifest, folder));
}

static bool is_urgent(const struct inotify_event *event)
{
	static const char *const OF_GIT[] = { ".git",      "config", "config.worktree",
					      "commondir", "hooks",  NULL };
	return event->len > 0 &&
	       (listed(OF_GIT, event->name) || rules_host_run(event->name, true).traits ||
		rules_secret(event->name).traits);
}

static void take_event(struct events *events, const struct inotify_event *event)
{
	events->has_news = true;
	events->has_lost |= (event->mask & IN_Q_OVERFLOW) != 0;
	if (event->wd <= 0 || (size_t)event->wd >= events->marks.size)
		return;
	char *mark = &events->marks.data[event->wd];
	*mark |= event->mask & IN_IGNORED ? MARK_CHANGED | MARK_GONE : MARK_CHANGED;
	if (!events->is_urgent &&
	    ((*mark & MARK_HOST_RUN) || (event->mask != IN_MODIFY && is_urgent(event))))
		events->is_urgent = true;
}

void events_read(struct events *events)
{
	_Alignas(struct inotify_event) char buffer[BUFFER_BYTES];
	ssize_t size;
	for (int i = 0; i < READS_MAX && events->fd >= 0 &&
			(size = read(events->fd, buffer, sizeof(buffer))) > 0;
	     i++) {
		for (const char *at = buffer; at < buffer + size;) {
			const struct inotify_event *event = (const void *)at;
			take_event(events, event);
			at += sizeof(*event) + event->len;
		}
	}
}

void events_take(struct events *events, struct manifest *manifest)
{
	if (events->has_news) {
		FOR_EACH_FOLDER (folder, manifest) {
			int mark = folder->watch > 0 ? events->marks.data[folder->watch] : 0;
			if (mark & MARK_CHANGED)
				folder->is_dirty = true;
			if (mark & MARK_GONE)
				folder->watch = 0;
		}
		for (size_t i = 0; i < events->marks.size; i++)
			events->marks.data[i] &= ~MARK_CHANGED;
	}
	events->has_news = events->is_urgent = events->has_lost = false;
}
