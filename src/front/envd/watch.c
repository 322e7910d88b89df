/* Watches a folder with inotify: as a stream, or in a process that keeps events for later. */
#include <poll.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/random.h"
#include "front/envd/daemon.h"
#include "front/envd/entry.h"
#include "front/envd/routes.h"

#define KEPT_EVENTS_MAX 100000
#define WATCHER_PREFIX "watcher/"

enum watcher_request {
	WATCHER_GET = 'g',
	WATCHER_REMOVE = 'r',
};

static const struct {
	uint32_t mask;
	const char *name;
} EVENTS[] = {
	{ IN_CREATE | IN_MOVED_TO, "EVENT_TYPE_CREATE" },
	{ IN_MODIFY, "EVENT_TYPE_WRITE" },
	{ IN_DELETE, "EVENT_TYPE_REMOVE" },
	{ IN_MOVED_FROM, "EVENT_TYPE_RENAME" },
	{ IN_ATTRIB, "EVENT_TYPE_CHMOD" },
};

struct watch {
	int fd;
	const char *top;
	bool is_recursive, includes_entries;
	json_t *folders; /* for each watch descriptor, its path */
	json_t *events;
	json_t *listed; /* paths that were found in a new folder, whose own events may yet come */
};

static void note(struct watch *watch, uint32_t mask, const char *path)
{
	const char *name = same(path, watch->top) ? "." : path_below(path, watch->top);
	for (size_t i = 0; i < COUNT_OF(EVENTS); i++)
		if (mask & EVENTS[i].mask)
			json_array_append_new(
				watch->events,
				json_pack("{so ss so*}", "name", json_unicode(name), "type",
					  EVENTS[i].name, "entry",
					  watch->includes_entries &&
							  !(mask & (IN_DELETE | IN_MOVED_FROM))
						  ? entry_describe(path, NULL)
						  : NULL));
}

/* A folder that `is_new` may have been filled before it is watched.
 * NOLINTNEXTLINE(misc-no-recursion): a path's length bounds it */
static int add_folder(struct watch *watch, const char *path, bool is_new)
{
	uint32_t mask = IN_ONLYDIR;
	for (size_t i = 0; i < COUNT_OF(EVENTS); i++)
		mask |= EVENTS[i].mask;
	int number = inotify_add_watch(watch->fd, path, mask);
	if (number < 0)
		return -errno;
	AUTO_POOL struct pool pool = { 0 };
	json_object_set_new(watch->folders, pool_printf(&pool, "%d", number),
			    json_string_nocheck(path));
	if (!watch->is_recursive)
		return 0;

	struct strings names = { 0 };
	entry_list(&pool, path, &names);
	for (size_t i = 0; i < names.count; i++) {
		const char *inner = path_join(&pool, path, names.items[i]);
		struct stat st;
		if (is_new) {
			note(watch, IN_CREATE, inner);
			json_object_set_new_nocheck(watch->listed, inner, json_true());
		}
		if (lstat(inner, &st) == 0 && S_ISDIR(st.st_mode) &&
		    add_folder(watch, inner, is_new) == -ENOSPC)
			return -ENOSPC;
	}
	return 0;
}

/* One that has been moved may now lie outside. If it doesn't, it is added again. */
static void drop_folder(struct watch *watch, const char *path)
{
	const char *number;
	json_t *folder;
	void *next;
	json_object_foreach_safe(watch->folders, next, number,
				 folder) if (path_within(json_string_value(folder), path))
	{
		inotify_rm_watch(watch->fd, (int)strtol(number, NULL, 10));
		json_object_del(watch->folders, number);
	}
}

static int take_event(struct watch *watch, const struct inotify_event *event)
{
	if ((event->mask & IN_Q_OVERFLOW) || json_array_size(watch->events) > KEPT_EVENTS_MAX)
		return -EOVERFLOW;
	AUTO_POOL struct pool pool = { 0 };
	const char *number = pool_printf(&pool, "%d", event->wd),
		   *folder = json_text(watch->folders, number);
	if ((event->mask & IN_IGNORED) && same(folder, watch->top))
		note(watch, IN_DELETE, folder);
	if (event->mask & IN_IGNORED)
		json_object_del(watch->folders, number);
	else if (folder[0] && event->len > 0) {
		const char *path = path_join(&pool, folder, event->name);
		bool is_folder = watch->is_recursive && (event->mask & IN_ISDIR);
		if ((event->mask & (IN_CREATE | IN_DELETE | IN_MOVE)) &&
		    json_object_del(watch->listed, path) == 0 && (event->mask & IN_CREATE))
			return 0;
		note(watch, event->mask, path);
		if (is_folder && (event->mask & IN_MOVED_FROM))
			drop_folder(watch, path);
		if (is_folder && (event->mask & (IN_CREATE | IN_MOVED_TO)) &&
		    add_folder(watch, path, event->mask & IN_CREATE) == -ENOSPC)
			return -ENOSPC;
	}
	return 0;
}

static int gather(struct watch *watch)
{
	_Alignas(struct inotify_event) char bytes[64 * KIB];
	ssize_t size = read(watch->fd, bytes, sizeof(bytes));
	int status = 0;
	for (ssize_t at = 0; status == 0 && at < size;) {
		const struct inotify_event *event = (const void *)(bytes + at);
		status = take_event(watch, event);
		at += (ssize_t)(sizeof(*event) + event->len);
	}
	if (poll(&(struct pollfd){ watch->fd, POLLIN }, 1, 0) == 0)
		json_object_clear(watch->listed);
	return status;
}

static int explain(int status, struct error *err)
{
	if (status == -EOVERFLOW)
		return fail_saying(err, -EFBIG,
				   "events came faster than they were fetched, and some are lost");
	if (status == -ENOSPC)
		return fail_saying(err, status,
				   "there are more folders to watch than the kernel allows");
	return fail(err, status, "watch the folder");
}

static int begin(struct request *request, const json_t *message, struct watch *watch,
		 struct error *err)
{
	*watch = (struct watch){
		inotify_init1(IN_CLOEXEC | IN_NONBLOCK),
		user_path(&request->pool, &request->user, json_text(message, "path")),
		json_is_true(json_object_get(message, "recursive")),
		json_is_true(json_object_get(message, "includeEntry")),
		json_object(),
		json_array(),
		json_object(),
	};
	int status = watch->fd < 0 ? -errno : add_folder(watch, watch->top, false);
	return status < 0 && explain(status, err) ? error_prefix(err, "%s", watch->top) : 0;
}

int watch_stream(struct request *request, json_t *message, struct error *err)
{
	struct watch watch;
	if (begin(request, message, &watch, err) < 0)
		return err->code;
	uint64_t deadline_ms = request->timeout_ms ? clock_now_ms() + request->timeout_ms : 0;
	reply_message(request, json_pack("{s{}}", "start"));
	for (;;) {
		int status = request_wait(request, watch.fd, deadline_ms);
		if (status == 0)
			reply_message(request, json_pack("{s{}}", "keepalive"));
		if (status < 0 || (status = gather(&watch)) < 0)
			return explain(status, err);
		for (size_t i = 0; i < json_array_size(watch.events); i++)
			reply_message(request, json_pack("{sO}", "filesystem",
							 json_array_get(watch.events, i)));
		json_array_clear(watch.events);
	}
}

static _Noreturn void keep_events(struct watch *watch, int listen_fd)
{
	int status = 0;
	for (char request = 0; request != WATCHER_REMOVE;) {
		struct pollfd polls[] = { { status == 0 ? watch->fd : -1, POLLIN },
					  { listen_fd, POLLIN } };
		poll(polls, COUNT_OF(polls), -1);
		status = status ?: gather(watch);
		int fd = polls[1].revents ? accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC) : -1;
		if (fd >= 0 && read(fd, &request, 1) == 1 && request == WATCHER_REMOVE)
			close(listen_fd);
		if (fd >= 0 && daemon_send(fd, json_pack("{sO si}", "events", watch->events,
							 "errno", -status)) == 0)
			json_array_clear(watch->events);
		close_fd(&fd);
	}
	_exit(EXIT_SUCCESS);
}

int watch_create(struct request *request, json_t *message, struct error *err)
{
	struct watch watch;
	if (begin(request, message, &watch, err) < 0)
		return err->code;
	const char *id = random_hex(&request->pool, 8);
	int listen_fd = daemon_listen(pool_printf(&request->pool, WATCHER_PREFIX "%s", id));
	pid_t pid = listen_fd < 0 ? listen_fd : daemon_fork((int[]){ watch.fd, listen_fd }, 2);
	if (pid == 0)
		keep_events(&watch, listen_fd);
	request->answer = json_pack("{ss}", "watcherId", id);
	return pid < 0 ? explain(pid, err) : 0;
}

static int ask(struct request *request, const json_t *message, enum watcher_request what,
	       json_t **answer, struct error *err)
{
	const char *id = json_text(message, "watcherId");
	AUTO_CLOSE int fd = daemon_connect(pool_printf(&request->pool, WATCHER_PREFIX "%s", id));
	AUTO_TEXT struct text unread = { 0 };
	if (write_all(fd, &(char){ (char)what }, 1) < 0 ||
	    daemon_receive(NULL, fd, &unread, 0, answer) < 0)
		return fail_saying(err, -ENOENT, "there is no watcher '%.64s'", id);
	return 0;
}

int watch_get_events(struct request *request, json_t *message, struct error *err)
{
	if (ask(request, message, WATCHER_GET, &request->answer, err) < 0)
		return err->code;
	int status = -(int)json_whole(request->answer, "errno");
	json_object_del(request->answer, "errno");
	return status < 0 ? explain(status, err) : 0;
}

int watch_remove(struct request *request, json_t *message, struct error *err)
{
	json_auto_t *unused = NULL;
	return ask(request, message, WATCHER_REMOVE, &unused, err);
}
