#include "lasting/start.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/tree.h"
#include "changes/mount/passing.h"
#include "lasting/server.h"
#include "policy/paths.h"
#include "store/turn.h"

/* Until the sandbox is up, the server is part of our job, and its errors and progress go where ours
 * do. */
static int fork_server(struct layer *layer, const struct lasting_request *request,
		       struct error *err)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return fail(err, -errno, "start the sandbox's server");
	AUTO_CLOSE int ours = ends[0];
	pid_t pid = fork();
	if (pid == 0) {
		close_others((int[]){ ends[1], layer->all_fd, layer->fd, layer->data_fd }, 4);
		server_run(layer, ends[1], request->notice);
		_exit(EXIT_SUCCESS);
	}
	int status = pid < 0 ? fail(err, -errno, "start the sandbox's server") : 0;
	close(ends[1]);

	/* Ctrl-C reaches the server too, and it may leave something for us to clear away. */
	sigset_t held, before;
	sigemptyset(&held);
	sigaddset(&held, SIGINT);
	sigprocmask(SIG_BLOCK, &held, &before);
	struct server_message answer = { FROM_SERVER_DONE };
	status = status ?: control_ask(layer, ours, NULL, CLIENT_AWAITS_DONE, &answer, err);

	/* If its answer was lost, the server may have started, and would never end by itself. */
	if (status < 0 && pid > 0 && answer.kind != FROM_SERVER_FAILED)
		kill(pid, SIGTERM);
	while (status < 0 && pid > 0 && waitpid(pid, NULL, 0) < 0 && errno == EINTR)
		continue;
	sigtimedwait(&held, NULL, &(struct timespec){ 0 });
	sigprocmask(SIG_SETMASK, &before, NULL);
	return status == -ECONNREFUSED ? refuse(err, "the sandbox's server was killed") : status;
}

static int check_policy(const struct policy *policy, struct error *err)
{
	if (policy->result_path)
		return refuse_as(err, ERROR_USAGE,
				 "--result belongs to a command: hutch exec NAME --result FILE");
	if (policy->cwd)
		return refuse_as(err, ERROR_USAGE,
				 "--cwd belongs to a command: hutch exec NAME --cwd DIR");
	for (size_t i = 0; i < policy->env_files.count; i++)
		if (paths_is_stream(policy->env_files.items[i]))
			return refuse_as(
				err, ERROR_USAGE,
				"--env-file %s can't be read again at the next start. Give a file's name",
				policy->env_files.items[i]);
	return 0;
}

/* layer_save() comes last: until then, there is no sandbox. */
static int save_sandbox(struct layer *layer, const struct policy *policy, struct error *err)
{
	struct recipe recipe = { paths_cwd(&layer->pool), .words = policy->words };
	if (!recipe.folder)
		return fail(err, -ENOENT, "find the current folder");
	if (policy->from) {
		AUTO_PASSING struct passing passing = PASSING_CLOSED;
		int status = passing_open(&passing, policy, layer->store, &(struct strings){ 0 }, err)
				     ?: recipe_save(layer, &recipe, err)
				     ?: passing_keep(&passing, layer, true, err);

		/* The server takes a hold of its own. */
		sealed_release(&layer->sealed);
		return status;
	}
	if (mkdirat(layer->fd, LAYER_DATA, 0700) < 0 && errno != EEXIST)
		return fail(err, -errno, "create a layer in %s", layer->path);
	layer_load(layer, err);
	layer->is_lasting = true;
	return recipe_save(layer, &recipe, err) ?: layer_save(layer, err);
}

int lasting_create(const struct lasting_request *request, const struct policy *policy,
		   struct error *err)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	if (check_policy(policy, err) < 0 ||
	    layer_find(&layer, request->store, request->name, true, err) < 0)
		return err->code;
	if (layer_lock(&layer, 0, err) < 0 || layer_load(&layer, err) != -ENOENT)
		return layer_refuse_taken(&layer, err);
	if (save_sandbox(&layer, policy, err) == 0 && fork_server(&layer, request, err) == 0)
		return 0;
	ids_take_rights();
	layer_remove(&layer, &(struct error){ 0 });
	return err->code;
}

int lasting_start(const struct lasting_request *request, struct error *err)
{
	AUTO_TURN int turn_fd = turn_take(request->store, request->name, TURN_ALONE);
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	if (layer_find(&layer, request->store, request->name, false, err) < 0)
		return err->code;
	int status = -EBUSY;
	for (unsigned waited_ms = 0; status == -EBUSY && waited_ms < LAYER_TIMEOUT_MS;
	     waited_ms += 50) {
		if (control_is_running(&layer))
			return control_suspend(&layer, false, err);
		status = layer_lock(&layer, 50, err);
	}
	return status ?: fork_server(&layer, request, err);
}
