/* An image that is in the store costs a run one record. Any other is left to hutch-image. */
#include "rootfs/image_lookup.h"

#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/program.h"
#include "plan/core/builder.h"
#include "policy/paths.h"
#include "rootfs/image_source.h"
#include "store/image_name.h"
#include "store/images.h"

/* Gives -ENOENT unless the store has all of it, as its source now is. */
static int look_up(struct plan *plan, const char *store, const struct image_source *source,
		   struct image *image, struct error *err)
{
	struct pool *pool = &plan->pool;
	const char *folder = images_folder(pool, store, &plan->ids), *stamp = "";
	struct image_record record;
	int status = images_load(pool, AT_FDCWD,
				 path_join(pool, folder, images_record_path(pool, source->name)),
				 &record, err);
	if (status < 0 && status != -ENOENT)
		return error_advise(err, "To start afresh: hutch image rm %s", source->name);
	if (status < 0 || (source->path && image_source_stamp(pool, source, &stamp, err) < 0))
		return err->code;
	if (source->path && !same(stamp, record.stamp))
		return -ENOENT;

	*image = (struct image){ .env = record.env };
	for (size_t i = 0; i < record.layers.count; i++) {
		const char *layer = pool_printf(pool, "%s/" IMAGES_LAYERS "/%s", folder,
						record.layers.items[i]);
		if (access(layer, F_OK) < 0)
			return fail(err, -errno, "find %s", layer);
		strings_add(pool, &image->layers, layer);
	}
	return pool_check(pool, err);
}

/* It keeps our standard error, for its progress, and our environment, for proxies and logins. */
static int start_helper(const struct strings *argv, int answer_fd, pid_t *pid)
{
	posix_spawn_file_actions_t actions;
	if (posix_spawn_file_actions_init(&actions) != 0)
		return -ENOMEM;
	int error = posix_spawn_file_actions_adddup2(&actions, answer_fd, PROGRAM_PASSED_FD);
	error = error ?: posix_spawn_file_actions_addclosefrom_np(&actions, PROGRAM_PASSED_FD + 1);
	for (int fd = 0; fd <= STDOUT_FILENO; fd++)
		error = error
				?: posix_spawn_file_actions_addopen(&actions, fd, "/dev/null",
								    O_RDWR, 0);
	error = error
			?: posix_spawn(pid, argv->items[0], &actions, NULL,
				       (char *const *)argv->items, environ);
	posix_spawn_file_actions_destroy(&actions);
	return -error;
}

static int run_helper(const struct strings *argv, struct error *err)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail(err, -errno, "make a pipe");
	AUTO_CLOSE int read_fd = ends[0];
	pid_t pid = 0;
	int status = start_helper(argv, ends[1], &pid);
	close(ends[1]);
	if (status < 0)
		return fail(err, status, "run %s", argv->items[0]);

	AUTO_TEXT struct text answer = { 0 };
	read_all(read_fd, ERROR_TEXT_MAX, &answer);
	while (waitpid(pid, NULL, 0) < 0 && errno == EINTR)
		continue;
	if (same(text_string(&answer), IMAGE_FETCHED))
		return 0;
	return refuse(err, "%s",
		      answer.size > 0 ? answer.data : IMAGE_PROGRAM " ended before it was done");
}

static int fetch(struct plan *plan, const char *store, const struct image_source *source,
		 struct error *err)
{
	struct pool *pool = &plan->pool;
	const char *program;
	if (plan_find_helper(pool, &plan->writable, IMAGE_PROGRAM, &program, err) < 0)
		return err->code;
	const char *const words[] = {
		program,
		IMAGE_FETCH_FLAG,
		store,
		pool_printf(pool, "%u", plan->ids.first_uid),
		pool_printf(pool, "%u", plan->ids.first_gid),
		source->path ?: source->name,
		source->tag,
	};
	struct strings argv = { 0 }, suspects = plan_suspect_folders(&plan->pool, plan);
	for (size_t i = 0; i < COUNT_OF(words); i++)
		strings_add(pool, &argv, words[i]);
	for (size_t i = 0; i < suspects.count; i++)
		strings_add(pool, &argv, suspects.items[i]);
	return pool_check(pool, err) ?: run_helper(&argv, err);
}

static int identify(struct plan *plan, struct image_source *source, struct error *err)
{
	const char *typed = plan->policy->image;
	if (paths_is_image(typed))
		return image_source_locate(&plan->pool, plan->policy, typed, source, err) < 0
			       ? (err->code = -EINVAL)
			       : 0;
	struct image_name name = { 0 };
	int status = image_name_parse(&plan->pool, typed, &name, err);
	*source = (struct image_source){ IMAGE_NAMED, name.full, .tag = "" };
	return status < 0 ? error_advise(err, "A path must begin with / or ./") : 0;
}

/*
 * Covers are laid by the host's paths, and a root folder shows its files at others. The plan has no
 * hides yet, so a spare one finds them.
 */
static int check_uncovered(const struct plan *plan, const char *folder, struct error *err)
{
	if (plan->workspace && path_within(plan->workspace, folder))
		return refuse(
			err,
			"it holds the workspace, and would show what is hidden there. Run hutch in another folder, or pass --no-workspace");
	if (plan->policy->hides.count == 0)
		return 0;
	struct plan spare = { .policy = plan->policy,
			      .draft = &(struct plan_draft){ .survey = NULL },
			      .host = plan->host,
			      .workspace = plan->workspace,
			      .lasting = plan->lasting,
			      .layout = plan->layout };
	int status = plan_hides(&spare, err) ?: pool_check(&spare.pool, err);
	/* hutch's own state is always hidden. */
	struct resolved own;
	if (resolve_path(&spare.pool, plan->host.state_folder, &own) == 0)
		strings_add(&spare.pool, &spare.draft->hidden, own.path);
	for (size_t i = 0; status == 0 && i < spare.draft->hidden.count; i++)
		if (path_within(spare.draft->hidden.items[i], folder) ||
		    path_within(folder, spare.draft->hidden.items[i]))
			status = refuse(
				err,
				"it overlaps %s, which --hide can't cover in a root. Move one of them",
				spare.draft->hidden.items[i]);
	plan_free(&spare);
	return status < 0 ? (err->code = -EINVAL) : 0;
}

int plan_find_image(struct plan *plan, bool may_fetch, bool needs_copy, struct image *image,
		    struct error *err)
{
	*image = (struct image){ 0 };
	struct image_source source = { 0 };
	const char *store, *typed = plan->policy->image;
	if (identify(plan, &source, err) < 0 ||
	    (source.kind == IMAGE_FOLDER && check_uncovered(plan, source.path, err) < 0))
		return err->code;
	if (source.kind == IMAGE_FOLDER && !needs_copy) {
		strings_add(&plan->pool, &image->layers, source.path);
		return pool_check(&plan->pool, err);
	}
	if (plan_find_store(&plan->pool, plan, &store, err) < 0)
		return err->code;
	int status = look_up(plan, store, &source, image, err);
	if (status != -ENOENT)
		return status;

	if (!source.path && access(typed, F_OK) == 0)
		return refuse(
			err,
			"that is a path here too. Write ./%s for the path, or %s for the image",
			typed, source.name);
	if (!may_fetch) {
		refuse(err, "it has not been %s yet", source.path ? "imported" : "pulled");
		return err->code = -ENOENT;
	}
	if (fetch(plan, store, &source, err) < 0)
		return err->code;
	status = look_up(plan, store, &source, image, err);
	return status == -ENOENT ? refuse(err, "it changed while it was being read. Try again")
				 : status;
}
