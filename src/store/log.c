#include "store/log.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/path.h"
#include "store/layer.h"

#define FOLDER "logs"
#define SUFFIX ".jsonl"
#define START_BYTES_MAX (64 * KIB)
#define NAME_ATTEMPTS 8

struct stamp {
	char seconds[32];
	long microseconds;
};

static struct stamp stamp_now(bool for_name)
{
	struct timespec now;
	struct tm parts;
	clock_gettime(CLOCK_REALTIME, &now);
	gmtime_r(&now.tv_sec, &parts);
	struct stamp stamp = { .microseconds = now.tv_nsec / 1000 };
	strftime(stamp.seconds, sizeof(stamp.seconds), for_name ? "%Y%m%d-%H%M%S" : "%FT%T",
		 &parts);
	return stamp;
}

int log_append(int fd, const char *event, json_t *details)
{
	struct stamp now = stamp_now(false);
	json_t *line = json_pack("{so ss}", "time",
				 json_sprintf("%s.%03ldZ", now.seconds, now.microseconds / 1000),
				 "event", event);
	char *text = json_object_update(line, details) == 0 ? json_dumps(line, JSON_COMPACT) : NULL;
	json_decref(line);
	json_decref(details);
	if (!text)
		return -ENOMEM;
	size_t size = strlen(text);
	text[size++] = '\n';
	int status = write_all(fd, text, size);
	free(text);
	return status < 0 ? status : (int)size;
}

static const char *log_path(struct pool *pool, const char *state_folder, const char *name)
{
	return pool_printf(pool, "%s/" FOLDER "/%s" SUFFIX, state_folder, name);
}

int log_list(struct pool *pool, const char *state_folder, struct strings *names, struct error *err)
{
	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, path_join(pool, state_folder, FOLDER));
	for (const char *name; (name = dir_next(&dir));)
		if (ends_with(name, SUFFIX))
			strings_add(pool, names,
				    pool_copy(pool, name, strlen(name) - strlen(SUFFIX)));
	if (dir.error < 0 && dir.error != -ENOENT)
		return fail(err, dir.error, "list %s/" FOLDER, state_folder);
	strings_sort(names);
	return pool_check(pool, err);
}

static void remove_old(const char *state_folder)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings names = { 0 };
	log_list(&pool, state_folder, &names, &(struct error){ 0 });
	for (size_t i = 0; i + LOGS_KEPT < names.count; i++) {
		const char *path = log_path(&pool, state_folder, names.items[i]);
		AUTO_CLOSE int fd = open_regular(AT_FDCWD, path, O_RDONLY);
		if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
			unlink(path);
	}
}

static int append_start(int fd, const struct run_label *run)
{
	return log_append(fd, "start",
			  json_pack("{si ss so so}", "version", LOG_FORMAT_VERSION, "run",
				    run->name, "project", json_printable(run->project), "command",
				    json_printable(run->command)));
}

/* A full disk must not keep a sandbox from starting, since that may be the way to free it. */
int log_continue(int folder_fd, const struct run_label *run, struct error *err)
{
	struct stat st;
	if (stat_exact(folder_fd, LAYER_LOG, &st) == 0 && (uint64_t)st.st_size > LOG_BYTES_MAX / 2)
		renameat(folder_fd, LAYER_LOG, folder_fd, "earlier-" LAYER_LOG);
	int fd = create_exact(folder_fd, LAYER_LOG, O_WRONLY | O_APPEND, 0600);
	if (fd < 0)
		return fail(err, fd, "open the log of '%s'", run->name);
	append_start(fd, run);
	return fd;
}

int log_read_lasting(int folder_fd, struct text *text, struct error *err)
{
	AUTO_CLOSE int fd = open_regular(folder_fd, LAYER_LOG, O_RDONLY);
	off_t start = fd < 0 ? 0 : (off_t)excess((uint64_t)lseek(fd, 0, SEEK_END), LOG_BYTES_MAX);
	lseek(fd, start, SEEK_SET);
	for (char byte = 0; start > 0 && byte != '\n' && read(fd, &byte, 1) == 1;)
		continue;
	int status = fd < 0 ? fd : read_all(fd, 2 * LOG_BYTES_MAX, text);
	return status < 0 && status != -ENOENT ? fail(err, status, "read the sandbox's log") : 0;
}

int log_create(struct pool *pool, const char *state_folder, struct run_label *run,
	       struct error *err)
{
	const char *folder = path_join(pool, state_folder, FOLDER);
	int status = make_own_folder(folder);
	if (status < 0)
		return fail(err, status, "create %s", folder);

	AUTO_CLOSE int fd = -EEXIST;
	for (int i = 0; fd == -EEXIST && i < NAME_ATTEMPTS; i++) {
		struct stamp now = stamp_now(true);
		run->name = pool_printf(pool, "%s-%06ld", now.seconds, now.microseconds);
		fd = create_exact(AT_FDCWD, log_path(pool, state_folder, run->name),
				  O_WRONLY | O_APPEND | O_EXCL, 0600);
	}
	if (fd < 0)
		return fail(err, fd, "create a log in %s", folder);
	flock(fd, LOCK_SH);
	remove_old(state_folder);
	status = append_start(fd, run);
	return status < 0 ? fail(err, status, "write a log in %s", folder) : take_fd(&fd);
}

int log_read(const char *state_folder, const char *name, bool only_start, struct text *text,
	     struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *path = log_path(&pool, state_folder, name);
	int status = read_exact(AT_FDCWD, path, only_start ? START_BYTES_MAX : LOG_BYTES_MAX, text);
	return status < 0 && !(only_start && status == -EFBIG) ? fail(err, status, "read %s", path)
							       : 0;
}
