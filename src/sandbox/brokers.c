#include "sandbox/brokers.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "confine/channel.h"

#define START_MS 30000
#define FINISH_MS (BROKER_DRAIN_MS + 1000)

void brokers_init(struct brokers *brokers)
{
	for (size_t i = 0; i < BROKER_KINDS; i++)
		brokers->all[i] = (struct broker_process){ -1, -1 };
}

static int start_one(struct broker_process *process, const char *path, struct error *err)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return fail(err, -errno, "create a channel to the broker");
	process->channel_fd = ends[0];
	AUTO_CLOSE int far_end = ends[1];
	process->pidfd = program_start(path, (const char *const[]){ BROKER_PROGRAM, NULL },
				       (const char *const[]){ NULL }, far_end);
	return process->pidfd < 0 ? fail(err, process->pidfd, "start %s", path) : 0;
}

/* Without the folder, no one could be asked. A run that doesn't ask goes on, and says so. */
static int do_without_store(struct plan *plan, struct error *err)
{
	error_advise(err, "Set XDG_STATE_HOME to a folder of your own");
	if (plan->policy->network.asks)
		return error_prefix(err, "--ask");
	strings_add(&plan->pool, &plan->notices,
		    pool_printf(&plan->pool, "this run has no audit log: %s", err->text));
	return 0;
}

static int open_store(struct brokers *brokers, struct plan *plan, struct error *err)
{
	const char *folder;
	if (plan_find_store(plan, &folder, err) < 0)
		return do_without_store(plan, err);
	int status = make_own_folder(folder);
	if (status == -EPERM)
		refuse(err, "%s, or the folder that would hold it, belongs to another user",
		       folder);
	else if (status < 0)
		fail(err, status, "create %s", folder);
	else
		brokers->store = folder;
	return status < 0 ? do_without_store(plan, err) : 0;
}

int brokers_start(struct brokers *brokers, struct plan *plan, bool keeps_log, struct error *err)
{
	const struct network_policy *network = &plan->policy->network;
	const char *path = NULL;
	if (!network_is_used(network))
		return 0;
	if (plan_find_helper(&plan->pool, &plan->writable, BROKER_PROGRAM, &path, err) < 0 ||
	    network_publish(network, &brokers->published, err) < 0)
		return err->code;
	if (network->publication_count > 0 &&
	    start_one(&brokers->all[BROKER_INWARD], path, err) < 0)
		return err->code;
	if (!network_reaches_out(network))
		return 0;
	if (start_one(&brokers->all[BROKER_OUTWARD], path, err) < 0)
		return err->code;
	return keeps_log ? open_store(brokers, plan, err) : 0;
}

static int receive_by(const struct broker_process *process, uint64_t end_ms,
		      struct message *message)
{
	struct pollfd wait = { .fd = process->channel_fd, .events = POLLIN };
	int count;
	while ((count = poll(&wait, 1, (int)excess(end_ms, clock_now_ms()))) < 0 && errno == EINTR)
		continue;
	int status = count > 0 ? channel_receive(wait.fd, message) : -ETIMEDOUT;
	if (status == 0)
		message_close_fds(message);
	return status;
}

/* A failure to send shows here, with the broker's own reason if it gave one. */
static int await_ready(struct broker_process *process, struct message *reply, struct error *err)
{
	if (process->channel_fd < 0 || process->is_ready)
		return 0;
	int status = receive_by(process, clock_now_ms() + START_MS, reply);
	if (status == -EPIPE)
		return refuse(
			err, BROKER_PROGRAM
			" ended at its start. If it lacks a library, running it by hand names that");
	if (status < 0)
		return fail(err, status, "hear from " BROKER_PROGRAM);
	process->is_ready = reply->kind == MESSAGE_READY;
	return process->is_ready ? 0 : refuse(err, BROKER_PROGRAM ": %s", reply->error.text);
}

/* `fd` is borrowed, and goes in that slot of the message. */
static int send_orders(const struct broker_process *process, const struct plan *plan,
		       struct broker_orders orders, enum orders_fd slot, int fd, struct error *err)
{
	orders.lists[ORDER_BY_ROOT] =
		(struct strings){ (const char *[]){ "" }, plan->identity.by_root };
	struct message message = message_new(MESSAGE_ORDERS, 0);
	AUTO_CLOSE int text_fd = message.fds[ORDERS_TEXT] = broker_orders_write(&orders, err);
	if (text_fd < 0)
		return text_fd;
	message.fds[slot] = fd;
	int status = channel_send(process->channel_fd, &message);
	return status < 0 && status != -EPIPE && status != -ECONNRESET
		       ? fail(err, status, "give the broker its orders")
		       : 0;
}

int brokers_brief(struct brokers *brokers, struct plan *plan, struct error *err)
{
	struct broker_process *outward = &brokers->all[BROKER_OUTWARD];
	if (outward->channel_fd < 0)
		return 0;
	brokers->label = (struct run_label){ NULL, plan_project(plan), plan->command.items[0] };
	AUTO_CLOSE int log_fd =
		brokers->store ? log_create(&plan->pool, brokers->store, &brokers->label, err) : -1;
	if (brokers->store && log_fd < 0) {
		brokers->store = NULL;
		if (do_without_store(plan, err) < 0)
			return err->code;
	}

	struct message ready = message_new(MESSAGE_READY, 0);
	if (send_orders(outward, plan, plan->broker, ORDERS_LOG, log_fd, err) < 0 ||
	    (network_reads_tls(&plan->policy->network) && await_ready(outward, &ready, err) < 0))
		return err->code;
	return plan_add_authority(plan, ready.error.text, err);
}

static int hand_over(struct broker_process *process, const struct listenings *listenings,
		     struct error *err)
{
	if (await_ready(process, &(struct message){ 0 }, err) < 0)
		return err->code;
	for (size_t i = 0; i < listenings->count; i++) {
		struct message message = message_new(MESSAGE_LISTEN, listenings->items[i].role);
		message.fds[0] = listenings->items[i].fd;
		int status;
		while ((status = channel_send(process->channel_fd, &message)) == -EAGAIN &&
		       poll(&(struct pollfd){ process->channel_fd, POLLOUT }, 1, START_MS) > 0)
			continue;
		if (status < 0)
			return fail(err, status, "hand the broker its sockets");
	}
	return 0;
}

int brokers_connect(struct brokers *brokers, const struct plan *plan,
		    const struct listenings *inside, int network_fd, struct error *err)
{
	struct broker_process *inward = &brokers->all[BROKER_INWARD];
	if (inward->channel_fd >= 0 && (send_orders(inward, plan, (struct broker_orders){ 0 },
						    ORDERS_NETWORK, network_fd, err) < 0 ||
					hand_over(inward, &brokers->published, err) < 0))
		return err->code;
	listenings_close(&brokers->published);
	return hand_over(&brokers->all[BROKER_OUTWARD], inside, err);
}

void brokers_go(struct brokers *brokers, int stage_fd)
{
	for (size_t i = 0; i < BROKER_KINDS; i++) {
		if (brokers->all[i].channel_fd < 0)
			continue;
		struct message go = message_new(MESSAGE_GO, 0);
		if (i == BROKER_OUTWARD)
			go.fds[0] = open_regular(stage_fd, PLAN_GUIDE_SOURCE "/" PLAN_REFUSALS_NAME,
						 O_WRONLY | O_APPEND);
		if (channel_send(brokers->all[i].channel_fd, &go) < 0)
			shutdown(brokers->all[i].channel_fd, SHUT_RDWR);
		message_close_fds(&go);
	}
}

static void end_one(struct broker_process *process)
{
	close_fd(&process->channel_fd);
	program_end(&process->pidfd);
}

const char *brokers_hear(struct brokers *brokers, enum broker_kind kind, struct plan *plan,
			 bool is_watched)
{
	struct broker_process *process = &brokers->all[kind];
	struct message message;
	int status = receive_by(process, 0, &message);
	if (status == 0 && message.kind == MESSAGE_NEWS)
		return is_watched ? pool_string(&plan->pool, message.error.text) : NULL;
	if (status == 0 && message.kind == MESSAGE_QUESTION && kind == BROKER_OUTWARD &&
	    plan->policy->network.asks)
		return asking_post(&brokers->asking, plan, brokers->store, &brokers->label,
				   &message, process->channel_fd);

	end_one(process);
	process->was_lost = true;
	if (kind == BROKER_OUTWARD)
		asking_close(&brokers->asking);
	return pool_printf(&plan->pool, "the broker %s%s, so %s for the rest of this run",
			   status == 0 ? "failed: " : "has died",
			   status == 0 ? message.error.text : "",
			   kind == BROKER_OUTWARD ? "the network is closed"
						  : "the published ports are closed");
}

void brokers_dismiss(struct brokers *brokers)
{
	asking_close(&brokers->asking);
	for (size_t i = 0; i < BROKER_KINDS; i++)
		if (brokers->all[i].channel_fd >= 0)
			shutdown(brokers->all[i].channel_fd, SHUT_WR);
}

static void note(struct result *result, const char *text)
{
	strings_add(&result->pool, &result->notes, text);
}

static void take_refusal(struct message *message, struct result *result)
{
	char *sentence = message->error.text;
	const char *target = strsep(&sentence, "\n");
	if (sentence && message->value)
		note(result, pool_string(&result->pool, sentence));
	else if (sentence)
		result_deny(result, "blocked", target, "%s", sentence);
}

/* Returns false if the broker ended before it had given all of it. */
static bool take_summary(const struct broker_process *process, const char *pointer,
			 struct result *result)
{
	struct message message;
	uint64_t end_ms = clock_now_ms() + FINISH_MS;
	int status;
	while ((status = receive_by(process, end_ms, &message)) == 0 &&
	       message.kind != MESSAGE_FINISHED && clock_now_ms() < end_ms)
		if (message.kind == MESSAGE_REFUSED)
			take_refusal(&message, result);
	if (status < 0 || message.kind != MESSAGE_FINISHED)
		return false;

	if (message.value > 0)
		result_deny(result, "blocked", "", "%d more were refused%s", message.value,
			    pointer);
	if (message.error.code < 0)
		note(result, pool_printf(&result->pool, "the audit log is incomplete: %s",
					 error_reason(message.error.code)));
	return true;
}

void brokers_finish(struct brokers *brokers, struct result *result)
{
	for (size_t i = 0; i < BROKER_KINDS; i++) {
		const struct broker_process *process = &brokers->all[i];
		if (!process->is_ready)
			continue;
		const char *pointer =
			brokers->store && i == BROKER_OUTWARD
				? pool_printf(&result->pool, ". For each decision: hutch log %s",
					      brokers->label.name)
				: "";
		if (process->was_lost || !take_summary(process, pointer, result))
			result_deny(
				result, "blocked", "",
				"the broker ended before the run did, and all connections with it%s",
				pointer);
	}
}

void brokers_close(struct brokers *brokers)
{
	asking_close(&brokers->asking);
	listenings_close(&brokers->published);
	for (size_t i = 0; i < BROKER_KINDS; i++)
		end_one(&brokers->all[i]);
}
