#include "front/batch/task.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/expand.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/tree.h"
#include "front/batch/batch.h"
#include "front/batch/job_archive.h"
#include "front/batch/tempfile.h"
#include "front/cli/cli.h"
#include "policy/paths.h"
#include "workspace/workspace.h"

#define OWN "local/own" /* Nomad opens its own folders to all */

struct task {
	struct pool pool;
	const char *top, *tree;
	json_t *spec;
	int archive_fd, list_fd;
	uint64_t archive_size;
	struct strings shared; /* the paths in the tree that the options name */
};

static int read_whole(int fd, char *bytes, size_t size)
{
	for (ssize_t part; size > 0; bytes += part, size -= (size_t)part)
		if ((part = read(fd, bytes, size)) <= 0)
			return part < 0 ? -errno : -ENODATA;
	return 0;
}

static int read_fifo(struct task *task, int fd)
{
	char digits[2 * TASK_SIZE_DIGITS + 1] = "";
	int status = read_whole(fd, digits, sizeof(digits) - 1);
	if (status < 0)
		return status;
	task->archive_size = strtoull(digits + TASK_SIZE_DIGITS, NULL, 16);
	digits[TASK_SIZE_DIGITS] = '\0';
	uint64_t size = strtoull(digits, NULL, 16);
	if (size > TASK_SPEC_BYTES_MAX || task->archive_size > JOB_ARCHIVE_BYTES_MAX)
		return -EFBIG;

	char *bytes = pool_alloc(&task->pool, size + 1);
	status = bytes ? read_whole(fd, bytes, size) : -ENOMEM;
	if (status < 0)
		return status;
	task->spec = json_loadb(bytes, size, JSON_ALLOW_NUL, NULL);
	int64_t copied = copy_some(fd, task->archive_fd, task->archive_size);
	if (copied < 0)
		return (int)copied;
	return (uint64_t)copied < task->archive_size ? -ENODATA : 0;
}

static int receive(struct task *task, struct error *err)
{
	const char *local = getenv("NOMAD_TASK_DIR");
	if (!local || chdir(path_parent(&task->pool, local)) < 0 ||
	    !(task->top = paths_cwd(&task->pool)))
		return refuse(err, "only Nomad can start a task");
	task->tree = path_join(&task->pool, task->top, OWN "/tree");
	if (mkdir(OWN, 0700) < 0 || mkdir(task->tree, 0755) < 0 || mkfifo(TASK_FIFO, 0600) < 0 ||
	    mknod(TASK_READY, S_IFREG | 0600, 0) < 0)
		return fail(err, -errno, "prepare %s", task->top);
	if ((task->archive_fd = tempfile_open(OWN, err)) < 0 ||
	    (task->list_fd = tempfile_open(OWN, err)) < 0)
		return err->code;

	alarm(TASK_WAIT_S);
	AUTO_CLOSE int fd = open_exact(AT_FDCWD, TASK_FIFO, O_RDONLY);
	unlink(TASK_READY);
	unlink(TASK_FIFO);
	int status = fd < 0 ? fd : read_fifo(task, fd);
	alarm(0);
	return status < 0 ? fail(err, status, "receive the job") : 0;
}

static int save(const char *path, const char *bytes, size_t size, struct error *err)
{
	AUTO_CLOSE int fd = create_exact(AT_FDCWD, path, O_WRONLY | O_EXCL, 0600);
	int status = fd < 0 ? fd : write_all(fd, bytes, size);
	return status < 0 ? fail(err, status, "write %s", path) : 0;
}

static int add_env_files(struct task *task, struct setting_list *settings, struct error *err)
{
	const json_t *files = json_object_get(task->spec, "env_files");
	for (size_t i = 0; i < json_array_size(files); i++) {
		const json_t *text = json_array_get(files, i);
		const char *path = pool_printf(&task->pool, "%s/secrets/env-%zu", task->top, i);
		if (save(path, json_string_value(text), json_string_length(text), err) < 0)
			return err->code;
		setting_list_add(&task->pool, settings,
				 (struct setting){ option_find("env-file"), path });
	}
	return 0;
}

static bool affects_hutch(const char *name)
{
	static const char *const STARTS[] = { "XDG_",      "LD_",           "TMPDIR",
					      "SSL_CERT_", "DOCKER_CONFIG", "GIT_CONFIG_" };
	for (size_t i = 0; i < COUNT_OF(STARTS); i++)
		if (after_prefix(name, STARTS[i]))
			return true;
	return false;
}

/*
 * Every user can read a command line, so a value goes through our environment. But one such as HOME
 * must not change hutch's own, unless it is for a secret.
 */
static const char *pass_variable(struct task *task, const struct setting *setting)
{
	const char *name = pool_copy(&task->pool, setting->value, strcspn(setting->value, "@"));
	const json_t *entry = json_object_get(json_object_get(task->spec, "variables"), name);
	const char *value = json_string_value(entry);
	const char *ours = getenv(name);
	bool is_ours = ours ? !same(ours, value ?: "") : affects_hutch(name);
	if (value && setting_has_name(setting, "env") && is_ours)
		return pool_printf(&task->pool, "%s=%s", name, value);
	if (entry && (value ? setenv(name, value, true) : unsetenv(name)) < 0)
		task->pool.failed = true;
	return setting->value;
}

static int add_option(struct task *task, const json_t *option, struct setting_list *settings,
		      struct error *err)
{
	struct setting one = { option_find(json_text(option, "name")), json_text(option, "value") };
	if (!one.option)
		return refuse(err, "the node's hutch has no --%s", json_text(option, "name"));
	if (json_is_true(json_object_get(option, "in_tree"))) {
		one.value = pool_printf(&task->pool, "%s%s", task->tree, one.value);
		strings_add(&task->pool, &task->shared, setting_grant_path(&task->pool, one.value));
	}
	if (setting_has_name(&one, "env") || setting_has_name(&one, "secret"))
		one.value = pass_variable(task, &one);

	bool needs_file = setting_has_name(&one, "protect") ||
			  (setting_has_name(&one, "hide") && !expand_has_pattern(one.value));
	if (!needs_file || access(one.value, F_OK) == 0 || errno != ENOENT)
		setting_list_add(&task->pool, settings, one);
	return 0;
}

static int run_command(struct task *task, json_t **record, struct error *err)
{
	const json_t *options = json_object_get(task->spec, "options");
	const json_t *words = json_object_get(task->spec, "command");
	const json_t *input = json_object_get(task->spec, "stdin");
	struct job job = { .input = { (char *)json_string_value(input),
				      json_string_length(input) } };
	local_skip_definitions(&task->pool, &job.settings);
	if (add_env_files(task, &job.settings, err) < 0)
		return err->code;
	for (size_t i = 0; i < json_array_size(options); i++)
		if (add_option(task, json_array_get(options, i), &job.settings, err) < 0)
			return err->code;
	for (size_t i = 0; i < json_array_size(words); i++)
		strings_add(&task->pool, &job.command, json_string_value(json_array_get(words, i)));
	const char *folder = json_text(task->spec, "folder");
	if (chdir(pool_printf(&task->pool, "%s%s", task->tree, folder)) < 0)
		return fail(err, -errno, "enter %s", folder);

	hutch_process *process = NULL;
	size_t output_bytes = (size_t)json_whole(task->spec, "output_bytes");
	int status = pool_check(&task->pool, err)
			     ?: local_start(NULL, &job, output_bytes, &process, err);
	if (status == 0 && hutch_wait(process, -1) == 0)
		*record = record_of_run(hutch_result(process));
	hutch_free(process);
	if (status == 0 && (!*record || chdir(task->top) < 0))
		return fail(err, -EIO, "wait for the job");
	return status;
}

static int run_job(struct task *task, json_t **record, struct error *err)
{
	if (json_whole(task->spec, "version") != TASK_SPEC_VERSION)
		return refuse(err, "the node's hutch %s can't read this job. Upgrade it",
			      HUTCH_VERSION);
	if ((task->archive_size > 0 &&
	     job_archive_unpack(task->tree, task->archive_fd, task->list_fd, err) < 0) ||
	    run_command(task, record, err) < 0)
		return err->code;
	AUTO_CLOSE int fd = create_exact(AT_FDCWD, TASK_CHANGES, O_WRONLY | O_EXCL, 0600);
	if (fd < 0)
		return fail(err, fd, "write " TASK_CHANGES);
	if (!json_is_true(json_object_get(task->spec, "returns_files")) ||
	    job_archive_pack_changes(task->tree, task->list_fd, fd, err) == 0)
		return 0;
	unlink(TASK_CHANGES);
	return err->code;
}

/*
 * Each run has left a checkpoint of the job's files in the node's state folder, where they would
 * outlast the task. It is filed under a shared folder, or under the repository around one.
 */
static void remove_checkpoints(struct task *task)
{
	struct pool *pool = &task->pool;
	struct strings tops = { 0 };
	strings_add(pool, &task->shared, task->tree);
	for (size_t i = 0; i < task->shared.count; i++)
		for (const char *path = setting_real_path(pool, task->shared.items[i]);
		     !pool->failed && path_within(path, task->tree); path = path_parent(pool, path))
			strings_add_new(pool, &tops, path);

	for (size_t i = 0; i < tops.count; i++) {
		AUTO_WORKSPACE struct workspace workspace = WORKSPACE_CLOSED;
		if (workspace_open_store(&workspace, paths_store(pool), tops.items[i], false,
					 &(struct error){ 0 }) < 0)
			continue;
		const struct store *store = &workspace.survey.store;
		AUTO_CLOSE int fd = open_exact(store->fd, "..", O_PATH | O_DIRECTORY);
		tree_remove(fd, path_name(store->path));
	}
}

static int answer(struct task *task, struct error *err)
{
	AUTO_JSON json_t *record = NULL;
	AUTO_TEXT struct text text = { 0 };
	if (run_job(task, &record, err) < 0) {
		record = record ?: record_of_error(err->text);
		record_set_error(record, err->text);
	}
	remove_checkpoints(task);
	record_put(&text, record, 0);
	if (text.failed)
		return fail(err, -ENOMEM, "make a result");
	return save(path_join(&task->pool, task->top, TASK_RESULT), text.data, text.size, err);
}

int task_main(void)
{
	struct error err;
	struct task task = { .archive_fd = -1, .list_fd = -1 };
	int status = receive(&task, &err) ?: answer(&task, &err);
	json_decref(task.spec);
	close_fd(&task.archive_fd);
	close_fd(&task.list_fd);
	pool_free(&task.pool);
	return status < 0 ? console_refuse(&err) : 0;
}
