#include "front/batch/job_archive.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "front/batch/batch.h"

/* Nobody reads standard error until the end, so it must not fill its pipe. */
#define SCRIPT(lines)                                                                              \
	"export LC_ALL=C; (set -e; " lines                                                         \
	") 2>/tmp/errors || { head -n 3 /tmp/errors >&2; exit 1; }"

/* Status 1 says that a file changed while it was read. */
#define TAR(options) "{ tar -cf - " options " --no-recursion --null -T - || test $? = 1; }"

#define PLAIN_FILES "\\( -type f -o -type l -o -type d \\)"
#define GIT_COPY "-lname '/run/hutch-git/*'"

/* Each path follows what tells of a change: a file's time, and a folder's mode. */
#define LIST                                                                                       \
	"find . -name .git -prune -o -type d -printf '%m %p/\\0' "                                 \
	"-o \\( -type f -o -type l \\) -printf '%C@ %p\\0' | sort -z"

/* What its owner can't read would be left behind. */
#define UNLOCK "find . \\( ! -perm -400 -o -type d ! -perm -100 \\) -exec chmod u+rX {} \\;"

/* Git's config shows as a link to a copy with no credentials. That copy is what travels. */
#define FIND_READABLE(test) "find \"$@\" ! -type l ! -readable -prune -o " test " -print0 | "
#define TAR_SHARED TAR("--mode=a-s -P --anchored --no-wildcards -X /run/left")
#define PACK_PLAIN FIND_READABLE(PLAIN_FILES " ! " GIT_COPY) TAR_SHARED
#define PACK_GIT_COPY FIND_READABLE(GIT_COPY) TAR("--mode=a-s -Ph")
static const char PACK[] = SCRIPT(PACK_PLAIN "; " PACK_GIT_COPY);

/* The pause lets the file system's clock move on, so that every later change shows. */
static const char UNPACK[] = SCRIPT("cd /tree; tar -xipf - --no-same-owner --warning=none; " UNLOCK
				    "; " LIST "; sleep 0.02");

/* Folders go first, and writable, so that they take their files however often those come back. */
#define TAR_FOLDERS "sed -zn 's,/$,,p' /tmp/new | " TAR("--mode=a-s,u+w")
#define TAR_FILES "sed -z '\\,/$,d' /tmp/new | " TAR("--mode=a-s")
static const char PACK_CHANGES[] =
	SCRIPT("cd /tree; cat >/tmp/before; " UNLOCK "; " LIST " | comm -z -13 /tmp/before - | "
	       "cut -z -d ' ' -f 2- | sort -z >/tmp/new; " TAR_FOLDERS "; " TAR_FILES);

#define APPLY(options) SCRIPT("tar -xipf - -C / --no-same-owner --warning=none " options)

/* Each script reads all of its input before it writes. One that stops reading says why itself. */
static int64_t copy_streams(hutch_process *process, int from_fd, int to_fd)
{
	AUTO_CLOSE int in_fd = hutch_take_stream(process, STDIN_FILENO);
	AUTO_CLOSE int out_fd = to_fd < 0 ? -1 : hutch_take_stream(process, STDOUT_FILENO);
	if (from_fd >= 0 && lseek(from_fd, 0, SEEK_SET) < 0)
		return -errno;
	int64_t size = from_fd < 0 ? 0 : copy_some(from_fd, in_fd, UINT64_MAX);
	close_fd(&in_fd);
	if (size < 0 && size != -EPIPE)
		return size;
	return to_fd < 0 ? 0 : copy_some(out_fd, to_fd, JOB_ARCHIVE_BYTES_MAX + 1);
}

static int wait_for_script(hutch_process *process, struct error *err)
{
	const struct hutch_result *result =
		hutch_wait(process, -1) == 0 ? hutch_result(process) : NULL;
	if (!result)
		return fail(err, -EIO, "wait for tar");
	if (result->exit_code == 0)
		return 0;
	const char *why = result->message ?: result->err.bytes;
	return refuse(err, "%.*s", (int)strcspn(why, "\n"), why);
}

static int run(const struct setting_list *view, const char *script, const struct strings *words,
	       int from_fd, int to_fd, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct setting_list settings = { 0 };
	struct strings command = { 0 };
	local_skip_definitions(&pool, &settings);
	for (size_t i = 0; i < view->count; i++)
		setting_list_add(&pool, &settings, view->items[i]);
	for (const char *const *word = (const char *[]){ "/bin/sh", "-c", script, "sh", NULL };
	     *word; word++)
		strings_add(&pool, &command, *word);
	for (size_t i = 0; words && i < words->count; i++)
		strings_add(&pool, &command, words->items[i]);

	hutch_process *process = NULL;
	if (pool_check(&pool, err) < 0 || local_spawn(&settings, command.items, &process, err) < 0)
		return err->code;
	int64_t size = copy_streams(process, from_fd, to_fd);
	int status;
	if (size < 0)
		status = fail(err, (int)size, "copy an archive");
	else if ((uint64_t)size > JOB_ARCHIVE_BYTES_MAX)
		status = refuse(err, "they are more than %" PRIu64 " MiB",
				JOB_ARCHIVE_BYTES_MAX / MIB);
	else
		status = wait_for_script(process, err);
	hutch_free(process);
	return status;
}

static int run_in_tree(const char *tree, const char *script, int from_fd, int to_fd,
		       struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct setting view[] = { { option_find("no-workspace"), "" },
				  { option_find("write"), pool_printf(&pool, "%s:/tree", tree) } };
	if (pool_check(&pool, err) < 0)
		return err->code;
	return run(&(struct setting_list){ view, COUNT_OF(view) }, script, NULL, from_fd, to_fd,
		   err);
}

int job_archive_pack(struct task_spec *spec, const struct strings *own_files, int fd,
		     struct error *err)
{
	struct pool *pool = &spec->policy.pool;
	if (spec->shared.count == 0)
		return 0;

	/* A file is left out at each path where the job would see it. */
	const char *excluded = "/run/left=";
	for (size_t i = 0; i < own_files->count; i++) {
		if (strings_have(&spec->sources, own_files->items[i]))
			continue;
		for (size_t j = 0; j < spec->sources.count && j < spec->shared.count; j++) {
			const char *rest = path_below(own_files->items[i], spec->sources.items[j]);
			if (rest)
				excluded =
					pool_printf(pool, "%s%s\n", excluded,
						    path_join(pool, spec->shared.items[j], rest));
		}
	}
	setting_list_add(pool, &spec->view, (struct setting){ option_find("file"), excluded });
	if (pool_check(pool, err) < 0 || run(&spec->view, PACK, &spec->shared, -1, fd, err) < 0)
		return error_prefix(err, "cannot pack the job's files");
	return 0;
}

int job_archive_unpack(const char *tree, int fd, int list_fd, struct error *err)
{
	if (run_in_tree(tree, UNPACK, fd, list_fd, err) < 0)
		return error_prefix(err, "cannot unpack the job's files on the node");
	return 0;
}

int job_archive_pack_changes(const char *tree, int list_fd, int fd, struct error *err)
{
	if (run_in_tree(tree, PACK_CHANGES, list_fd, fd, err) < 0)
		return error_prefix(err, "cannot pack the files that the job wrote");
	return 0;
}

/* A file that is shared by itself can only be overwritten, and a read-only one only replaced. */
int job_archive_apply(const struct task_spec *spec, int fd, struct error *err)
{
	if (run(&spec->view, APPLY("--overwrite"), NULL, fd, -1, err) < 0 &&
	    run(&spec->view, APPLY(""), NULL, fd, -1, &(struct error){ 0 }) < 0)
		return error_prefix(err, "cannot put back all the files that the job wrote");
	return 0;
}
