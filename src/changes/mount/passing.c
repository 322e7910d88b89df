#include "changes/mount/passing.h"

#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/program.h"
#include "base/signals.h"
#include "base/tree.h"
#include "changes/mount/cow.h"
#include "plan/core/builder.h"
#include "policy/definition/from.h"

#define CANCEL_CHECK_MS 50

/* The helper may have to wait for its turn. */
static int take_answer(struct passing *passing, const char *store, int channel_fd,
		       struct error *err)
{
	while (poll(&(struct pollfd){ channel_fd, POLLIN }, 1, CANCEL_CHECK_MS) <= 0)
		if (signals_ask_to_end())
			return fail(err, -ECANCELED, "wait for its turn");
	struct passing_answer answer;
	int fds[CHANNEL_PASSED_FDS] = { -1, -1, -1 };
	if (recv(channel_fd, &answer, sizeof(answer), 0) != sizeof(answer) ||
	    (answer.status == 0 && channel_take_fds(channel_fd, fds) < 0))
		return refuse(err, COW_PROGRAM
			      " failed. If it lacks a library, running it by hand names that");
	if (answer.status < 0) {
		*err = answer.err;
		return err->code;
	}
	passing->sweep_fd = fds[1];
	int status = layer_find_passing(&passing->layer, store, answer.id, err);
	close_fd(&passing->layer.fd);
	passing->layer.fd = fds[0];
	passing->layer.skips_summary = true;
	return status ?: layer_load(&passing->layer, err);
}

/* Since the policy was made, another sandbox may have taken the source's name. */
static int check_settings(struct layer *layer, const struct policy *policy, struct error *err)
{
	struct setting_list settings = { 0 };
	if (from_read_settings(&layer->pool, layer, &settings, err) < 0)
		return err->code;
	return same(from_describe(&layer->pool, &settings), policy->from_settings ?: "")
		       ? 0
		       : refuse_as(err, ERROR_BUSY, "it has changed just now. Try again");
}

int passing_open(struct passing *passing, const struct policy *policy, const char *store,
		 const struct strings *writable, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *helper, *const argv[] = { COW_PROGRAM, PASSING_TASK, store, policy->from,
					      NULL };
	int ends[2];
	if (plan_find_helper(&pool, writable, COW_PROGRAM, &helper, err) < 0)
		return error_prefix(err, "--from");
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return fail(err, -errno, "run %s", helper);
	AUTO_CLOSE int pidfd = program_start(helper, argv, (const char *const *)environ, ends[1]);
	close(ends[1]);
	int status = pidfd < 0 ? fail(err, pidfd, "run %s", helper)
			       : take_answer(passing, store, ends[0], err);
	close(ends[0]);
	if (pidfd >= 0 && status != -ECANCELED)
		program_wait(&pidfd);
	if (status < 0 || check_settings(&passing->layer, policy, err) < 0)
		return error_prefix(err, "--from %s", policy->from);
	return 0;
}

int passing_keep(const struct passing *passing, struct layer *layer, bool is_lasting,
		 struct error *err)
{
	tree_remove(layer->fd, LAYER_DATA);
	if (renameat(passing->layer.fd, LAYER_DATA, layer->fd, LAYER_DATA) < 0)
		return fail(err, -errno, "create a layer in %s", layer->path);
	if (layer_load(layer, err) < 0)
		return err->code;
	layer->is_lasting = is_lasting;
	return layer_save(layer, err);
}

int passing_name(struct passing *passing, const char *name, struct error *err)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	if (layer_find(&layer, passing->layer.store, name, true, err) < 0)
		return err->code;
	if (layer_lock(&layer, 0, err) < 0 || layer_load(&layer, err) != -ENOENT)
		return layer_refuse_taken(&layer, err);
	if (passing_keep(passing, &layer, false, err) < 0)
		return err->code;
	layer_close(&passing->layer);
	passing->layer = layer;
	layer = LAYER_CLOSED;
	return 0;
}

void passing_unname(struct passing *passing)
{
	if (passing->layer.fd >= 0 && !passing->layer.is_passing)
		layer_remove(&passing->layer, &(struct error){ 0 });
}

/* The sweep begins when its channel closes. */
void passing_close(struct passing *passing)
{
	layer_close(&passing->layer);
	close_fd(&passing->sweep_fd);
}
