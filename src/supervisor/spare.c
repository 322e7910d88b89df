#include "supervisor/spare.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/helper.h"
#include "plan/sketch.h"
#include "plan/stages.h"
#include "policy/definition/load.h"
#include "supervisor/supervisor.h"

/* What a path on the host led to. File systems reuse inode numbers at once. */
struct sighting {
	uint64_t major, minor, inode, born_s, born_ns;
};

struct spare {
	struct run_request request;
	struct result result;
	struct supervisor supervisor;
	uint64_t scratch_bytes;
	bool is_removed;
	int mounts_fd;              /* tells when the host's mounts have changed */
	struct sighting *sightings; /* for each step, from before init mounted it */
};

struct spare_template {
	int fd;
	int mounts_fd;
	int lent_mounts_fd; /* each tells of a change only once, so a spare gets its own */
	struct sighting sightings[];
};

static int watch_mounts(void)
{
	return open_trusted(AT_FDCWD, "/proc/self/mounts", O_RDONLY);
}

static struct sighting sight(const struct step *step)
{
	const char *path = step_has_underlay(step) ? step->lowers[0] : step->source;
	struct statx st = { 0 };
	if (path && path[0] == '/')
		statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME, &st);
	return (struct sighting){ st.stx_dev_major, st.stx_dev_minor, st.stx_ino,
				  (uint64_t)st.stx_btime.tv_sec, st.stx_btime.tv_nsec };
}

static void say_nothing(const char *text)
{
	(void)text;
}

/* Left unread, its descriptors would count against the few that a user may have in flight. */
static bool becomes_ready(struct spare *spare)
{
	struct init_message message;
	if (init_receive(spare->supervisor.init.channel_fd, SANDBOX_STARTING, &message) < 0 ||
	    message.kind != FROM_INIT_READY)
		return false;
	spare->supervisor.handles = message.ready.handles;
	spare->scratch_bytes = message.ready.scratch_bytes;
	return true;
}

static bool build(struct spare *spare, const struct layout *layout,
		  const struct spare_template *template)
{
	struct supervisor *supervisor = &spare->supervisor;
	struct error err;
	int status = supervisor_begin(supervisor, &spare->request, &spare->result, &err);

	/* Signals are the run's, and must not be read away when this supervisor ends. */
	close_fd(&supervisor->signal_fd);
	spare->mounts_fd = template ? template->lent_mounts_fd : watch_mounts();
	spare->sightings = pool_alloc(&supervisor->pool, layout->count * sizeof(struct sighting));
	if (status < 0 || spare->mounts_fd < 0 || !spare->sightings)
		return false;
	for (size_t i = 0; i < layout->count; i++)
		spare->sightings[i] = template && template_has_mount(layout, &layout->steps[i])
					      ? template->sightings[i]
					      : sight(&layout->steps[i]);
	return supervisor_launch(supervisor, &err) == 0 && becomes_ready(spare);
}

static struct spare *make(const struct policy *policy, const struct shared *sketch,
			  struct template_use use, const struct spare_template *template)
{
	struct spare *spare = sketch_suits(policy) ? calloc(1, sizeof(*spare)) : NULL;
	if (!spare)
		return NULL;
	spare->request = (struct run_request){ policy, .notice = say_nothing, .sketch = sketch,
					       .template = use };
	if (build(spare, &sketch->config.layout, template))
		return spare;
	spare_remove(spare);
	free(spare);
	return NULL;
}

struct spare *spare_new(const struct policy *policy, const struct shared *sketch,
			const struct spare_template *template)
{
	struct template_use use = { TEMPLATE_NONE };
	if (template)
		use = (struct template_use){ TEMPLATE_COPY, template->fd };
	return make(policy, sketch, use, template);
}

struct template_order {
	const char *const *words;
	const struct shared *sketch;
	int channel_fd;
};

/* In a helper, since building may move the process to another cgroup. */
static int send_template(void *context, struct error *err)
{
	const struct template_order *order = context;
	struct policy policy = { 0 };
	if (definition_load(&policy, order->words, &(struct front_switches){ 0 }, err) < 0)
		return err->code;
	struct spare *spare =
		make(&policy, order->sketch, (struct template_use){ TEMPLATE_MAKE }, NULL);
	if (spare)
		init_send(order->channel_fd,
			  (struct init_message){ FROM_INIT_READY,
						 .ready = { spare->supervisor.handles, -1 } });
	spare_remove(spare);
	return 0;
}

static int receive_template(const char *const *words, const struct shared *sketch)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;
	AUTO_CLOSE int fd = ends[0];
	struct init_message message;
	int status =
		helper_run((struct helper){ send_template,
					    &(struct template_order){ words, sketch, ends[1] } },
			   &(struct error){ 0 });
	close_fd(&ends[1]);
	return status ?: init_receive(fd, SANDBOX_STARTING, &message) ?: message.ready.handles.root_fd;
}

struct spare_template *spare_template_new(const char *const *words, const struct shared *sketch)
{
	const struct layout *layout = &sketch->config.layout;
	struct spare_template *template =
		malloc(sizeof(*template) + layout->count * sizeof(struct sighting));
	if (!template)
		return NULL;
	*template = (struct spare_template){ -1, watch_mounts(), -1 };
	for (size_t i = 0; i < layout->count; i++)
		template->sightings[i] = sight(&layout->steps[i]);
	if (template->mounts_fd >= 0 && template_suits(layout) &&
	    (template->fd = receive_template(words, sketch)) >= 0)
		return template;
	spare_template_free(template);
	return NULL;
}

/* In this order, one of the two descriptors hears of each change. */
bool spare_template_lend(struct spare_template *template)
{
	close_fd(&template->lent_mounts_fd);
	template->lent_mounts_fd = watch_mounts();
	return poll(&(struct pollfd){ template->mounts_fd, POLLPRI }, 1, 0) == 0;
}

void spare_template_free(struct spare_template *template)
{
	if (!template)
		return;
	close_fd(&template->fd);
	close_fd(&template->mounts_fd);
	close_fd(&template->lent_mounts_fd);
	free(template);
}

void spare_remove(struct spare *spare)
{
	if (!spare || spare->is_removed)
		return;
	spare->is_removed = true;
	supervisor_end(&spare->supervisor, &(struct error){ .code = -ECANCELED });
	result_free(&spare->result);
	close_fd(&spare->mounts_fd);
}

/* Skips variables, the folder and the time limit, which reach init with the command. */
static const char *next_word(const struct strings *words, size_t *index)
{
	while (*index < words->count) {
		const char *word = words->items[(*index)++];
		if (!after_prefix(word, "--env=") && !after_prefix(word, "--cwd=") &&
		    !after_prefix(word, "--timeout="))
			return word;
	}
	return NULL;
}

static bool suits(const struct spare *spare, const struct policy *policy)
{
	for (size_t i = 0, j = 0;;) {
		const char *ours = next_word(&spare->request.policy->words, &i);
		const char *theirs = next_word(&policy->words, &j);
		if (!ours || !theirs || !same(ours, theirs))
			return !ours && !theirs;
	}
}

/* A mount stays with its file, so one whose path now leads to another file is in the wrong place.
 */
static bool has_same_files(const struct spare *spare, const struct layout *layout)
{
	for (size_t i = 0; i < layout->count; i++) {
		const struct sighting now = sight(&layout->steps[i]);
		if (memcmp(&now, &spare->sightings[i], sizeof(now)) != 0)
			return false;
	}
	return true;
}

static bool fits(const struct spare *spare, const struct plan *plan)
{
	struct pollfd changes[] = { { spare->mounts_fd, POLLPRI },
				    { spare->supervisor.init.pidfd, POLLIN } };
	return sketch_matches(spare->supervisor.plan, plan) &&
	       has_same_files(spare, &plan->layout) && poll(changes, COUNT_OF(changes), 0) == 0;
}

/* Moves what the kernel has made for the spare. The caches' layer stays, since the mounts will. */
static void take_over(struct supervisor *supervisor, struct plan *plan, struct supervisor *spare)
{
	const struct spawned no_init = supervisor->init;
	const struct network no_network = supervisor->network;
	const struct debug_log debug = supervisor->spec.debug;
	supervisor->spec = spare->spec;
	supervisor->spec.debug = debug;
	supervisor->init = spare->init;
	supervisor->network = spare->network;
	limits_init(&supervisor->limits, plan);
	spare->limits.values[LIMIT_TIMEOUT] = supervisor->limits.values[LIMIT_TIMEOUT];
	spare->limits.by[LIMIT_TIMEOUT] = supervisor->limits.by[LIMIT_TIMEOUT];
	supervisor->limits = spare->limits;
	for (size_t i = 0; i < plan->layout.count; i++)
		plan->layout.steps[i].layer = spare->plan->layout.steps[i].layer;
	spare->init = no_init;
	spare->network = no_network;
	spare->limits = (struct limits){ 0 };
}

/* Whoever closes a mount namespace last waits for its mounts to go. That need not be the run. */
static struct ready_message take_handles(struct spare *spare)
{
	struct handles *handles = &spare->supervisor.handles;
	const struct ready_message ready = { *handles, -1, spare->scratch_bytes };
	*handles = HANDLES_NONE;
	handles->mount_namespace_fd = fcntl(ready.handles.mount_namespace_fd, F_DUPFD_CLOEXEC, 0);
	return ready;
}

/* Each cover is checked, and laid again if it is missing, before there is a command to see it. */
static int attend(struct supervisor *supervisor, struct plan *plan, struct error *err)
{
	struct session *session = &supervisor->session;
	*session = (struct session){ { STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO } };
	if (streams_open(&supervisor->streams, &supervisor->pool, &plan->identity, session, err) <
		    0 ||
	    live_guards_open(&supervisor->guards, plan_freeze(plan), err) < 0 ||
	    supervisor_open_monitor(supervisor, err) < 0)
		return err->code;
	if (signals_ask_to_end())
		return fail(err, -ECANCELED, "start the sandbox");
	const struct ready_message ready = take_handles(supervisor->request->spare);
	supervisor_on_ready(supervisor, &ready);
	supervisor->result->started = false;
	cover_watch_forget(&supervisor->cover_watch, 0);
	return supervisor_is_ending(supervisor) ? refuse(err, "%s", supervisor->result->message)
						: 0;
}

static int renew_guide(struct supervisor *supervisor, struct error *err)
{
	const struct step *guide =
		sketch_other_guide(supervisor->request->spare->supervisor.plan, supervisor->plan);
	if (!guide)
		return 0;
	const char *file[] = { guide->path, guide->text };
	return supervisor_write_files(supervisor, &(struct strings){ file, COUNT_OF(file) }, err);
}

static int start_command(struct supervisor *supervisor, struct error *err)
{
	const struct init_config config = supervisor_init_config(supervisor);
	if (shared_put_config(&supervisor->init.writer, &config, err) < 0)
		return err->code;
	supervisor_give_notices(supervisor);
	struct init_message message = { TO_INIT_COMMAND };
	memcpy(message.command.streams, supervisor->session.streams,
	       sizeof(message.command.streams));
	int status = init_send(supervisor->init.channel_fd, message);
	if (status < 0)
		return fail(err, status, "start the sandbox");
	supervisor->result->started = true;
	debug_log_step(supervisor->spec.debug, "supervisor", "command released in a spare");
	supervisor_start_watcher(supervisor);
	return 0;
}

int spare_launch(struct supervisor *supervisor, struct error *err)
{
	const struct run_request *request = supervisor->request;
	if (!suits(request->spare, request->policy))
		return request->start_over(request, &(struct strings){ 0 }, err);
	struct plan *plan = pool_alloc(&supervisor->pool, sizeof(*plan));
	if (!(supervisor->plan = plan))
		return pool_check(&supervisor->pool, err);
	if (supervisor_plan(supervisor, plan, err) < 0)
		return err->code;
	if (!fits(request->spare, plan)) {
		watcher_client_drop(&supervisor->watcher);
		return request->start_over(request, &plan->notices, err);
	}
	take_over(supervisor, plan, &request->spare->supervisor);
	return attend(supervisor, plan, err) ?: renew_guide(supervisor, err) ?: start_command(supervisor, err);
}
