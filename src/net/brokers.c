#include "net/brokers.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/fd.h"

#define START_MS 30000
#define FINISH_MS (BROKER_DRAIN_MS + 1000)

void brokers_init(struct brokers *brokers)
{
	for (size_t i = 0; i < BROKER_KINDS; i++)
		brokers->all[i] = (struct broker_process){ -1, -1 };
	brokers->network.fd = brokers->log_fd = -1;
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

static const char *list_publications(struct plan *plan)
{
	const struct network_policy *network = &plan->policy->network;
	AUTO_TEXT struct text text = { 0 };
	for (size_t i = 0; i < network->publication_count; i++)
		text_printf(&text, "%s %d %u\n", publication_format(&network->publications[i]).text,
			    network->publications[i].has_address, network->publications[i].port);
	return pool_text(&plan->pool, &text);
}

int brokers_start(struct brokers *brokers, struct plan *plan, bool keeps_log, struct error *err)
{
	const struct network_policy *network = &plan->policy->network;
	const char *path = NULL;
	brokers->publications = list_publications(plan);
	brokers->reads_tls = network_reads_tls(network);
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
static int send_config(const struct broker_process *process, const struct plan *plan,
		       struct broker_config config, enum config_fd slot, int fd, struct error *err)
{
	config.lists[BROKER_BY_ROOT] =
		(struct strings){ (const char *[]){ "" }, plan->identity.by_root };
	struct message message = message_new(MESSAGE_CONFIG, 0);
	AUTO_CLOSE int text_fd = message.fds[CONFIG_TEXT] = broker_config_write(config, err);
	if (text_fd < 0)
		return text_fd;
	message.fds[slot] = fd;
	int status = channel_send(process->channel_fd, &message);
	return status < 0 && status != -EPIPE && status != -ECONNRESET
		       ? fail(err, status, "give the broker its configuration")
		       : 0;
}

int brokers_configure(struct brokers *brokers, struct plan *plan, struct error *err)
{
	struct broker_process *outward = &brokers->all[BROKER_OUTWARD];
	brokers->label.project = plan_project(plan);
	brokers->label.command = strings_first(&plan->command) ?: brokers->label.name;
	if (outward->channel_fd < 0)
		return plan_add_authority(plan, "", err);
	AUTO_CLOSE int log_fd =
		brokers->log_fd >= 0 ? fcntl(brokers->log_fd, F_DUPFD_CLOEXEC, 0)
		: brokers->store     ? log_create(&plan->pool, brokers->store, &brokers->label, err)
				     : -1;
	if (brokers->store && log_fd < 0) {
		brokers->store = NULL;
		if (do_without_store(plan, err) < 0)
			return err->code;
	}

	struct message ready = message_new(MESSAGE_READY, 0);
	if (send_config(outward, plan, plan->broker, CONFIG_LOG, log_fd, err) < 0 ||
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
		int status = channel_send_within(process->channel_fd, &message, START_MS);
		if (status < 0)
			return fail(err, status, "hand the broker its sockets");
	}
	return 0;
}

static int connect_inward(struct brokers *brokers, const struct plan *plan, struct error *err)
{
	struct broker_process *inward = &brokers->all[BROKER_INWARD];
	int status = inward->channel_fd < 0 ? 0 : send_config(inward, plan, (struct broker_config){ 0 }, CONFIG_NETWORK, brokers->network.fd, err)
		?: hand_over(inward, &brokers->published, err);
	listenings_close(&brokers->published);
	return status;
}

int brokers_connect(struct brokers *brokers, const struct plan *plan,
		    const struct listenings *inside, struct error *err)
{
	return connect_inward(brokers, plan, err)
		       ?: hand_over(&brokers->all[BROKER_OUTWARD], inside, err);
}

void brokers_go(struct brokers *brokers, int scratch_fd)
{
	for (size_t i = 0; i < BROKER_KINDS; i++) {
		if (brokers->all[i].channel_fd < 0)
			continue;
		struct message go = message_new(MESSAGE_GO, 0);
		if (i == BROKER_OUTWARD)
			go.fds[0] =
				open_regular(scratch_fd, PLAN_GUIDE_SOURCE "/" PLAN_REFUSALS_NAME,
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

static void lose(struct brokers *brokers, enum broker_kind kind)
{
	end_one(&brokers->all[kind]);
	brokers->all[kind].was_lost = true;
	if (kind == BROKER_OUTWARD)
		asking_close(&brokers->asking);
}

const char *brokers_hear(struct brokers *brokers, enum broker_kind kind, struct plan *plan,
			 bool *is_minor)
{
	struct broker_process *process = &brokers->all[kind];
	struct message message;
	int status = receive_by(process, 0, &message);
	*is_minor = status == 0 && message.kind == MESSAGE_NEWS;
	if (*is_minor)
		return pool_string(&plan->pool, message.error.text);
	if (status == 0 && message.kind == MESSAGE_QUESTION && kind == BROKER_OUTWARD &&
	    plan->policy->network.asks)
		return asking_post(&brokers->asking, plan, brokers->store, &brokers->label,
				   &message, process->channel_fd);

	lose(brokers, kind);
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

static void take_refusal(struct message *message, struct result *result)
{
	char *sentence = message->error.text;
	const char *target = strsep(&sentence, "\n");
	if (sentence && message->value)
		result_note(result, "%s", sentence);
	else if (sentence)
		result_deny(result, "blocked", target, "%s", sentence);
}

/* With a plan, the sandbox goes on, and a question that comes meanwhile must be put. */
static bool await_reply(struct brokers *brokers, enum broker_kind kind, struct plan *plan,
			enum message_kind reply, struct message *message, struct result *result)
{
	const struct broker_process *process = &brokers->all[kind];
	for (uint64_t end_ms = clock_now_ms() + FINISH_MS;
	     receive_by(process, end_ms, message) == 0;) {
		if (message->kind == reply || clock_now_ms() >= end_ms)
			return message->kind == reply;
		const char *news =
			plan && plan->policy->network.asks && message->kind == MESSAGE_QUESTION
				? asking_post(&brokers->asking, plan, brokers->store,
					      &brokers->label, message, process->channel_fd)
				: NULL;
		if (news)
			result_note(result, "%s", news);
		if (message->kind == MESSAGE_REFUSED)
			take_refusal(message, result);
	}
	return false;
}

static const char *point_to_log(const struct brokers *brokers, enum broker_kind kind,
				struct pool *pool)
{
	return brokers->store && kind == BROKER_OUTWARD
		       ? pool_printf(pool, ". For each decision: hutch log %s", brokers->label.name)
		       : "";
}

/* Returns false if the broker ended before it had given all of it. */
static bool take_summary(struct brokers *brokers, enum broker_kind kind, struct plan *plan,
			 struct result *result)
{
	struct message message;
	if (!await_reply(brokers, kind, plan, MESSAGE_FINISHED, &message, result))
		return false;
	if (message.value > 0)
		result_deny(result, "blocked", "", "%d more were refused%s", message.value,
			    point_to_log(brokers, kind, &result->pool));
	if (message.error.code < 0)
		result_note(result, "the audit log is incomplete: %s",
			    error_reason(message.error.code));
	return true;
}

void brokers_finish(struct brokers *brokers, struct result *result)
{
	for (enum broker_kind kind = 0; kind < BROKER_KINDS; kind++)
		if (brokers->all[kind].is_ready &&
		    (brokers->all[kind].was_lost || !take_summary(brokers, kind, NULL, result)))
			result_deny(
				result, "blocked", "",
				"the broker ended before the run did, and all connections with it%s",
				point_to_log(brokers, kind, &result->pool));
}

void brokers_report(struct brokers *brokers, struct plan *plan, struct result *result)
{
	const struct broker_process *outward = &brokers->all[BROKER_OUTWARD];
	if (outward->channel_fd >= 0 && (channel_tell(outward->channel_fd, MESSAGE_REPORT, 0) < 0 ||
					 !take_summary(brokers, BROKER_OUTWARD, plan, result)))
		lose(brokers, BROKER_OUTWARD);
	if (outward->was_lost)
		result_deny(
			result, "blocked", "",
			"the broker has ended, so the network is closed until the sandbox is started again");
}

static int start_anew(struct brokers *brokers, enum broker_kind kind, struct plan *plan,
		      struct error *err)
{
	const char *path;
	return plan_find_helper(&plan->pool, &plan->writable, BROKER_PROGRAM, &path, err)
		       ?: start_one(&brokers->all[kind], path, err);
}

static int update_inward(struct brokers *brokers, struct plan *plan, struct error *err)
{
	const struct network_policy *network = &plan->policy->network;
	const char *wanted = list_publications(plan);
	if (same(wanted, brokers->publications))
		return 0;
	end_one(&brokers->all[BROKER_INWARD]);
	brokers->all[BROKER_INWARD] = (struct broker_process){ -1, -1 };
	brokers->publications = "?";
	int status = network->publication_count == 0 ? 0 : network_publish(network, &brokers->published, err) ?: start_anew(brokers, BROKER_INWARD, plan, err) ?: connect_inward(brokers, plan, err);
	listenings_close(&brokers->published);
	brokers->publications = status < 0 ? brokers->publications : wanted;
	return status;
}

/* A broker that may have missed a rule is ended, which closes the network. */
static int update_outward(struct brokers *brokers, struct plan *plan, int users_fd,
			  struct error *err)
{
	const struct network_policy *network = &plan->policy->network;
	struct broker_process *outward = &brokers->all[BROKER_OUTWARD];
	struct broker_config rules = { .lists[BROKER_FLAG] = network->flags };
	struct result dropped = { 0 };
	int status = 0;
	if (outward->was_lost)
		return refuse(
			err,
			"the sandbox's broker has ended. Stop the sandbox, and start it again");
	if (outward->channel_fd < 0 && !network_has_egress(network))
		return 0;
	if (outward->channel_fd < 0)
		status = start_anew(brokers, BROKER_OUTWARD, plan, err) ?: open_store(brokers, plan, err) ?: send_config(outward, plan, plan->broker, CONFIG_LOG, brokers->log_fd, err);
	else if (send_config(outward, plan, rules, CONFIG_LOG, -1, err) < 0 ||
		 !await_reply(brokers, BROKER_OUTWARD, plan, MESSAGE_READY, &(struct message){ 0 },
			      &dropped))
		status = refuse(err, "the broker did not take the new rules");
	result_free(&dropped);

	struct listenings inside = { 0 };
	status = status ?: network_extend(&brokers->network, users_fd, network, &inside, err) ?: hand_over(outward, &inside, err);
	listenings_close(&inside);
	if (status < 0)
		lose(brokers, BROKER_OUTWARD);
	return status;
}

int brokers_update(struct brokers *brokers, struct plan *plan, int users_fd, int scratch_fd,
		   struct error *err)
{
	if (network_reads_tls(&plan->policy->network) && !brokers->reads_tls)
		return refuse(
			err,
			"a rule with a method or a path needs a certificate authority, which this sandbox did not start with. Stop it first");
	int status =
		update_inward(brokers, plan, err) ?: update_outward(brokers, plan, users_fd, err);
	brokers_go(brokers, scratch_fd);
	return status;
}

void brokers_close(struct brokers *brokers)
{
	asking_close(&brokers->asking);
	listenings_close(&brokers->published);
	close_fd(&brokers->network.fd);
	for (size_t i = 0; i < BROKER_KINDS; i++)
		end_one(&brokers->all[i]);
}
