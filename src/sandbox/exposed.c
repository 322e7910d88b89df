#include "sandbox/exposed.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/path.h"
#include "sandbox/aftermath.h"
#include "sandbox/disarm.h"

/* For each place. Beyond these, a change goes unseen unless it alters the count. */
#define ENTRIES_MAX 4096
#define DEPTH_MAX 16

struct exposed_place {
	struct stat st;
	const char *mark;
	struct strings entries; /* of a folder of hooks: the mark of each */
	const char *config;     /* of git config: its text */
};

/* No one can set a file's ctime. The sum is the same in any order, and 0 is for no such file. */
static uint64_t sum_tree(int folder_fd, const char *name, int depth, size_t *budget)
{
	struct stat st;
	if (stat_exact(folder_fd, name, &st) < 0)
		return 0;
	uint64_t changed_ns =
		(uint64_t)st.st_ctim.tv_sec * 1000000000 + (uint64_t)st.st_ctim.tv_nsec;
	uint64_t sum = (changed_ns ^ st.st_ino << 32) + (uint64_t)st.st_size;
	if (!S_ISDIR(st.st_mode) || depth == DEPTH_MAX)
		return sum;
	AUTO_DIR struct dir dir;
	dir_open(&dir, folder_fd, name);
	for (const char *child; *budget > 0 && (child = dir_next(&dir));) {
		--*budget;
		sum += sum_tree(dir.fd, child, depth + 1, budget);
	}
	return sum;
}

/* A text that differs once anything at or beneath a path has changed. */
static const char *mark_of(struct pool *pool, const char *path)
{
	return pool_printf(pool, "%" PRIx64 " %s",
			   sum_tree(AT_FDCWD, path, 0, &(size_t){ ENTRIES_MAX }), path);
}

/* Returns false if there may be more. */
static bool list_entries(struct pool *pool, const char *folder, struct strings *paths)
{
	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, folder);
	for (const char *name; paths->count < ENTRIES_MAX && (name = dir_next(&dir));)
		strings_add(pool, paths, path_join(pool, folder, name));
	return dir.error == 0 && paths->count < ENTRIES_MAX && !pool->failed;
}

static bool is_gits(const struct step *step)
{
	return after_prefix(step->origin, "git") || ends_with(step->path, "/.git") ||
	       strstr(step->path, "/.git/");
}

/* NULL unless it is a regular file of text. */
static const char *read_config(struct pool *pool, const char *path)
{
	AUTO_TEXT struct text text = { 0 };
	return read_exact(AT_FDCWD, path, GITCONFIG_BYTES_MAX, &text) < 0 ||
			       strlen(text_string(&text)) != text.size
		       ? NULL
		       : pool_text(pool, &text);
}

int exposed_open(struct exposed *exposed, struct plan *plan, struct error *err)
{
	struct pool *pool = &plan->pool;
	const struct layout *covers = &plan->bare.exposed;
	plan->copy_count = 0;
	exposed->places = pool_alloc(pool, (covers->count + 1) * sizeof(*exposed->places));
	for (size_t i = 0; exposed->places && i < covers->count; i++) {
		const struct step *step = &covers->steps[i];
		struct exposed_place *place = &exposed->places[i];
		stat_exact(AT_FDCWD, step->path, &place->st);
		if (step->kind == STEP_PIN && step->is_dir)
			continue;
		place->mark = mark_of(pool, step->path);
		place->config = step->kind == STEP_REDIRECT ? read_config(pool, step->path) : NULL;
		if (step->is_dir && is_gits(step))
			list_entries(pool, step->path, &place->entries);
		for (size_t j = 0; j < place->entries.count; j++)
			place->entries.items[j] = mark_of(pool, place->entries.items[j]);
	}
	return pool_check(pool, err);
}

static void report(struct result *result, const struct step *step, const char *how)
{
	result_deny(result, "reported", step->path,
		    "%s (%s) was %s during the run. Look at it before you work there", step->path,
		    step->origin, how);
}

static void inspect_hooks(struct pool *pool, const struct step *step,
			  const struct exposed_place *place, struct result *result)
{
	struct strings paths = { 0 };
	if (!list_entries(pool, step->path, &paths)) {
		disarm_path(step->path, "a folder of git hooks", result);
		return;
	}
	size_t unchanged = 0, known = result->denial_count;
	for (size_t i = 0; i < paths.count; i++)
		if (strings_have(&place->entries, mark_of(pool, paths.items[i])))
			unchanged++;
		else if (!ends_with(paths.items[i], ".sample"))
			disarm_path(paths.items[i], "a git hook", result);
	if (unchanged < place->entries.count && result->denial_count == known)
		report(result, step, "changed");
}

static int put_back(const char *path, const struct stat *st, const char *text)
{
	AUTO_CLOSE int fd = create_exact(AT_FDCWD, path, O_WRONLY | O_EXCL, st->st_mode & 0666);
	if (fd >= 0 && geteuid() == 0 && fchown(fd, st->st_uid, st->st_gid) < 0)
		return -errno;
	return fd < 0 ? fd : write_all(fd, text, strlen(text));
}

/* Git may read the command's text otherwise than we did, so ours takes its place. */
static int overwrite(const char *path, const char *text)
{
	AUTO_CLOSE int fd = open_regular(AT_FDCWD, path, O_WRONLY | O_TRUNC);
	return fd < 0 ? fd : write_all(fd, text, strlen(text));
}

/* Judges each change as if it had been made to a copy. One that the user made looks the same. */
static void inspect_config(struct pool *pool, const struct step *step,
			   const struct exposed_place *place, struct result *result)
{
	struct error err;
	struct config_copy copy = { step->path };
	AUTO_TEXT struct text before = { 0 }, edited = { 0 };
	struct result verdicts = { 0 };
	const char *now = read_config(pool, step->path);
	text_put(&before, place->config);
	int status = !now ? -EINVAL
			  : gitconfig_parse(pool, place->config, before.size, &copy.host, &err);
	copy.shown = copy.host;
	if (status == 0)
		status = aftermath_merge_config(&copy, now, false, &before, &edited, &verdicts,
						&err);
	bool is_safe = status >= 0 && verdicts.denial_count == 0;
	result_add_findings(result, &verdicts);
	result_free(&verdicts);
	const char *text = status > 0 ? text_string(&edited) : place->config;
	if (is_safe && (same(now, text) || overwrite(step->path, text) == 0))
		return;

	disarm_path(step->path, "git config with changes that may be unsafe", result);
	status = put_back(step->path, &place->st, text);
	if (status < 0)
		report(result, step, "changed, and can't be put back,");
}

static void inspect_place(struct pool *pool, const struct step *step,
			  const struct exposed_place *place, struct result *result)
{
	struct stat st = { 0 };
	if (stat_exact(AT_FDCWD, step->path, &st) == -EACCES)
		disarm_open_up(path_parent(pool, step->path));
	bool exists = stat_exact(AT_FDCWD, step->path, &st) == 0;
	bool is_still_folder = step->is_dir && S_ISDIR(st.st_mode);
	if (is_still_folder && (st.st_mode != place->st.st_mode || st.st_ino != place->st.st_ino))
		disarm_open_up(step->path);
	if (place->mark ? same(place->mark, mark_of(pool, step->path)) : is_still_folder)
		return;

	if (!exists)
		report(result, step, "moved or removed");
	else if (!is_gits(step))
		report(result, step, "changed");
	else if (place->config)
		inspect_config(pool, step, place, result);
	else if (is_still_folder)
		inspect_hooks(pool, step, place, result);
	else
		disarm_path(step->path, "something that git acts on", result);
}

void exposed_inspect(const struct exposed *exposed, struct plan *plan, struct result *result)
{
	for (size_t i = 0; exposed->places && i < plan->bare.exposed.count; i++) {
		AUTO_POOL struct pool pool = { 0 };
		inspect_place(&pool, &plan->bare.exposed.steps[i], &exposed->places[i], result);
	}
}
