#include "net/brokers.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "net/brokers_state.h"
#include "net/plan.h"
#include "net/source.h"
#include "net/ssh/connector.h"
#include "net/trust_store.h"

#define START_MS 30000
#define FINISH_MS (BROKER_DRAIN_MS + 1000)

int brokers_start_one(struct brokers *brokers, enum broker_kind kind, struct error *err)
{
	struct broker_process *process = &brokers->all[kind];
	const char *path;
	if (plan_find_helper(&brokers->pool, &brokers->plan->writable, BROKER_PROGRAM, &path, err) <
	    0)
		return err->code;

	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return fail(err, -errno, "create a channel to the broker");
	process->channel_fd = ends[0];
	AUTO_CLOSE int far_end = ends[1];
	process->pidfd = program_start(path, (const char *const[]){ BROKER_PROGRAM, NULL },
				       (const char *const[]){ NULL }, far_end);
	if (process->pidfd < 0)
		return fail(err, process->pidfd, "start %s", path);
	if (kind == BROKER_OUTWARD && brokers->reads_tls)
		broker_send(process->channel_fd,
			    (struct broker_message){ TO_BROKER_MAKE_AUTHORITY });
	return 0;
}

/* Without the folder, no one could be asked. A run that doesn't ask goes on, and a `draft` says so.
 */
static int do_without_store(const struct brokers *brokers, struct plan *draft, struct error *err)
{
	error_advise(err, "Set XDG_STATE_HOME to a folder of your own");
	if (brokers->plan->policy->network.asks)
		return error_prefix(err, "--ask");
	if (draft)
		plan_notice(draft, "this run has no audit log: %s", err->text);
	return 0;
}

int brokers_open_store(struct brokers *brokers, struct plan *draft, struct error *err)
{
	const char *folder;
	if (plan_find_store(&brokers->pool, brokers->plan, &folder, err) < 0)
		return do_without_store(brokers, draft, err);
	int status = make_own_folder(folder);
	if (status == -EPERM)
		refuse(err, "%s, or the folder that would hold it, belongs to another user",
		       folder);
	else if (status < 0)
		fail(err, status, "create %s", folder);
	else
		brokers->store = folder;
	return status < 0 ? do_without_store(brokers, draft, err) : 0;
}

struct brokers *brokers_new(struct pool *pool, const struct plan *plan,
			    const struct brokers_options *options)
{
	struct brokers *brokers = pool_alloc(pool, sizeof(*brokers));
	if (!brokers)
		return NULL;
	*brokers = (struct brokers){
		.plan = plan,
		.network = options->network,
		.all = { { -1, -1 }, { -1, -1 } },
		.reads_tls = plan_may_read_tls(plan),
		.log_fd = options->log_fd < 0 ? -1 : fcntl(options->log_fd, F_DUPFD_CLOEXEC, 0),
		.label.name = options->name,
		.ssh_pidfd = -1,
		.source_pidfd = -1,
		.source_fd = -1,
	};
	return brokers;
}

int brokers_check(const struct plan *plan, const struct network_policy *network, struct error *err)
{
	const struct tier_abilities *tier = policy_tier(plan->policy);
	if (network->publishes_all && tier->has_guest)
		return refuse_as(
			err, ERROR_UNSUPPORTED,
			"--isolation %s can't honour --publish auto: its ports can't be seen from outside. Name them",
			tier->name);
	return plan_check_rules(plan, network, err);
}

/* A flag replaces a file's entry only as a whole. */
static int advise_on_range(const struct policy *policy, struct error *err)
{
	for (size_t i = 0; i < policy->words.count; i++)
		if (strchr(after_prefix(policy->words.items[i], "--publish=") ?: "", '-'))
			return error_advise(
				err, "For a port of a range, put --publish none before that");
	return err->code;
}

int brokers_start(struct brokers **out, struct plan *plan, const struct brokers_options *options,
		  struct error *err)
{
	const struct network_policy *network = &plan->policy->network;
	struct brokers *brokers = *out = brokers_new(&plan->pool, plan, options);
	if (!brokers)
		return pool_check(&plan->pool, err);
	plan->draft->is_launch = true;
	if (brokers_check(plan, network, err) < 0)
		return err->code;
	if (published_follow(&brokers->published, network, err) < 0)
		return advise_on_range(plan->policy, err);
	if (network->publication_count > 0 && brokers_start_one(brokers, BROKER_INWARD, err) < 0)
		return err->code;
	struct strings chosen = published_list_chosen(&brokers->published, &plan->pool);
	for (size_t i = 0; i < chosen.count; i++)
		plan_notice(plan, "%s", chosen.items[i]);

	if (plan_defers_broker(plan) || (!network_reaches_out(network) && !brokers->reads_tls))
		return 0;
	if (brokers_start_one(brokers, BROKER_OUTWARD, err) < 0)
		return err->code;
	return options->keeps_log ? brokers_open_store(brokers, plan, err) : 0;
}

static int receive_by(const struct broker_process *process, uint64_t end_ms,
		      enum broker_phase phase, struct broker_message *message)
{
	struct pollfd wait = { .fd = process->channel_fd, .events = POLLIN };
	int count;
	while ((count = poll(&wait, 1, (int)excess(end_ms, clock_now_ms()))) < 0 && errno == EINTR)
		continue;
	return count > 0 ? broker_receive(wait.fd, phase, message) : -ETIMEDOUT;
}

static int await_step(const struct broker_process *process, enum broker_phase phase,
		      struct broker_message *reply, struct error *err)
{
	int status = receive_by(process, clock_now_ms() + START_MS, phase, reply);
	if (status == -EPIPE)
		return refuse(
			err, BROKER_PROGRAM
			" ended at its start. If it lacks a library, running it by hand names that");
	if (status < 0)
		return fail(err, status, "hear from " BROKER_PROGRAM);
	return reply->kind == FROM_BROKER_FAILED
		       ? refuse(err, BROKER_PROGRAM ": %s", reply->failed.text)
		       : 0;
}

int brokers_await_authority(const struct brokers *brokers, struct broker_message *reply,
			    struct error *err)
{
	*reply = (struct broker_message){ FROM_BROKER_AUTHORITY, .authority = { "" } };
	return brokers->reads_tls ? await_step(&brokers->all[BROKER_OUTWARD],
					       BROKER_MAKING_AUTHORITY, reply, err)
				  : 0;
}

int broker_await_ready(struct broker_process *process, struct error *err)
{
	if (process->channel_fd < 0 || process->is_ready)
		return 0;
	int status = await_step(process, BROKER_STARTING, &(struct broker_message){ 0 }, err);
	process->is_ready = status == 0;
	return status;
}

int brokers_send_config(struct brokers *brokers, enum broker_kind kind, struct broker_config config,
			int log_fd, struct error *err)
{
	const struct plan *plan = brokers->plan;
	config.lists[BROKER_BY_ROOT] =
		(struct strings){ (const char *[]){ "" }, plan->identity.by_root };
	if (kind == BROKER_OUTWARD)
		config.lists[BROKER_FLAG] = plan->policy->network.flags;
	AUTO_CLOSE int config_fd = broker_config_write(config, err);
	if (config_fd < 0)
		return config_fd;

	AUTO_CLOSE int source_fd = take_fd(&brokers->source_fd);
	const struct broker_config_message message = {
		config_fd, log_fd, kind == BROKER_INWARD ? brokers->network->fd : -1, source_fd
	};
	int status = broker_send(brokers->all[kind].channel_fd,
				 (struct broker_message){ TO_BROKER_CONFIG, .config = message });
	if (status < 0 && status != -EPIPE && status != -ECONNRESET)
		return fail(err, status, "give the broker its configuration");
	return 0;
}

int brokers_open_log(struct brokers *brokers, struct plan *draft, struct error *err)
{
	const struct plan *plan = brokers->plan;
	brokers->label.project = plan_project(plan);
	brokers->label.command = strings_first(&plan->command) ?: brokers->label.name;
	if (brokers->log_fd >= 0 || !brokers->store ||
	    (brokers->log_fd = log_create(&brokers->pool, brokers->store, &brokers->label, err)) >=
		    0)
		return 0;
	brokers->store = NULL;
	return do_without_store(brokers, draft, err);
}

int brokers_configure(struct brokers *brokers, struct plan *plan, struct error *err)
{
	struct broker_process *outward = &brokers->all[BROKER_OUTWARD];
	if (outward->channel_fd < 0)
		return plan_add_authority(plan, "", err);

	if ((plan->policy->network.source_count > 0 || plan->policy->network.login) &&
	    (brokers->source_pidfd = source_start(plan, &brokers->source_fd, err)) < 0)
		return err->code;
	struct broker_message reply;
	if (brokers_open_log(brokers, plan, err) < 0 ||
	    brokers_send_config(brokers, BROKER_OUTWARD, plan->broker, brokers->log_fd, err) < 0 ||
	    brokers_await_authority(brokers, &reply, err) < 0)
		return err->code;
	return plan_add_authority(plan, reply.authority.text, err);
}

int broker_hand_over(struct broker_process *process, const struct listenings *listenings,
		     struct error *err)
{
	if (broker_await_ready(process, err) < 0)
		return err->code;
	for (size_t i = 0; i < listenings->count; i++) {
		const struct broker_message message = { TO_BROKER_LISTEN,
							.listen = { listenings->items[i].fd,
								    listenings->items[i].role } };
		int status =
			channel_send(process->channel_fd, &BROKER_PROTOCOL, &message, START_MS);
		if (status < 0)
			return fail(err, status, "hand the broker its sockets");
	}
	return 0;
}

int brokers_connect_inward(struct brokers *brokers, struct error *err)
{
	struct broker_process *inward = &brokers->all[BROKER_INWARD];
	if (inward->channel_fd < 0)
		return 0;
	struct listenings *sockets = &brokers->published.sockets;
	int status = inward->is_ready ? 0
				      : brokers_send_config(brokers, BROKER_INWARD,
							    (struct broker_config){ 0 }, -1, err);
	status = status ?: broker_hand_over(inward, sockets, err);
	listenings_close(sockets);
	return status;
}

int brokers_connect(struct brokers *brokers, const struct listenings *inside, struct error *err)
{
	return brokers_connect_inward(brokers, err)
		       ?: broker_hand_over(&brokers->all[BROKER_OUTWARD], inside, err);
}

int brokers_write_to_guide(void *scratch_fd, const char *path, const struct text *content)
{
	char name[PATH_MAX];
	snprintf(name, sizeof(name), PLAN_GUIDE_SOURCE "%s", path + strlen(PLAN_GUIDE_FOLDER));
	AUTO_CLOSE int fd = open_regular(*(int *)scratch_fd, name, O_WRONLY);
	int status = fd < 0 ? fd : write_all(fd, text_string(content), content->size);
	return status == 0 && ftruncate(fd, (off_t)content->size) < 0 ? -errno : status;
}

bool brokers_are_deferred(const struct brokers *brokers)
{
	const struct broker_process *outward = &brokers->all[BROKER_OUTWARD];
	return outward->channel_fd < 0 && !outward->was_lost;
}

void brokers_let_serve(struct brokers *brokers, int scratch_fd)
{
	for (enum broker_kind kind = 0; kind < BROKER_KINDS; kind++) {
		int channel_fd = brokers->all[kind].channel_fd;
		if (channel_fd < 0)
			continue;
		AUTO_CLOSE int refusals_fd =
			kind == BROKER_OUTWARD
				? open_regular(scratch_fd, PLAN_GUIDE_SOURCE "/" PLAN_REFUSALS_NAME,
					       O_WRONLY | O_APPEND)
				: -1;
		if (broker_send(channel_fd,
				(struct broker_message){ TO_BROKER_GO, .go = { refusals_fd } }) < 0)
			shutdown(channel_fd, SHUT_RDWR);
	}
}

int brokers_go(struct brokers *brokers, int scratch_fd, struct error *err)
{
	brokers_let_serve(brokers, scratch_fd);
	if (!brokers->reads_tls || !brokers_are_deferred(brokers))
		return 0;
	AUTO_POOL struct pool pool = { 0 };
	struct strings trusted = { 0 };
	trust_store_read_system(&pool, &trusted);
	return trust_store_write(&pool, &trusted, trusted.count, "", brokers_write_to_guide,
				 &scratch_fd, err);
}

int brokers_lend_agent(struct brokers *brokers, int listener_fd, struct error *err)
{
	AUTO_CLOSE int channel_fd = -1;
	const char *path = broker_config_first(&brokers->plan->broker, BROKER_SSH_AGENT);
	if ((brokers->ssh_pidfd = ssh_connector_start(listener_fd, path, &channel_fd, err)) < 0)
		return err->code;
	const struct listenings channel = { { { channel_fd, LISTEN_SSH_AGENT } }, 1 };
	return broker_hand_over(&brokers->all[BROKER_OUTWARD], &channel, err);
}

int brokers_channel(const struct brokers *brokers, enum broker_kind kind)
{
	return brokers->all[kind].channel_fd;
}

void broker_end(struct broker_process *process)
{
	close_fd(&process->channel_fd);
	program_end(&process->pidfd);
}

void brokers_lose(struct brokers *brokers, enum broker_kind kind)
{
	broker_end(&brokers->all[kind]);
	brokers->all[kind].was_lost = true;
	if (kind == BROKER_INWARD) {
		brokers->published.count = 0;
		return;
	}
	asking_close(&brokers->asking);
	network_stop_holding(brokers->network);
}

static bool is_question(const struct brokers *brokers, enum broker_kind kind,
			const struct broker_message *message)
{
	return message->kind == FROM_BROKER_QUESTION && kind == BROKER_OUTWARD &&
	       brokers->plan->policy->network.asks;
}

static const char *post(struct brokers *brokers, const struct broker_question_message *question)
{
	return asking_post(&brokers->asking, &brokers->pool, brokers->plan, brokers->store,
			   &brokers->label, question, brokers->all[BROKER_OUTWARD].channel_fd);
}

const char *brokers_receive(struct brokers *brokers, enum broker_kind kind, bool *is_minor)
{
	struct broker_message message;
	int status = receive_by(&brokers->all[kind], 0, BROKER_RUNNING, &message);
	*is_minor = status == 0 && message.kind == FROM_BROKER_NOTICE;
	if (*is_minor)
		return pool_string(&brokers->pool, message.notice.text);
	if (status == 0 && is_question(brokers, kind, &message))
		return post(brokers, &message.question);

	brokers_lose(brokers, kind);
	bool has_reason = status == 0 && message.kind == FROM_BROKER_FAILED;
	return pool_printf(&brokers->pool, "the broker %s%s, so %s for the rest of this run",
			   has_reason ? "failed: " : "has died",
			   has_reason ? message.failed.text : "",
			   kind == BROKER_OUTWARD ? "the network is closed"
						  : "the published ports are closed");
}

const char *brokers_open_question(const struct brokers *brokers)
{
	return asking_open_text(&brokers->asking);
}

struct strings brokers_list_questions(const struct brokers *brokers, struct pool *pool)
{
	struct strings pairs = { 0 };
	for (size_t i = 0; brokers && i < brokers->asking.open_count; i++) {
		const struct pending *one = &brokers->asking.open[i];
		strings_add(pool, &pairs, one->question.id);
		strings_add(pool, &pairs, pool_string(pool, target_format(&one->target).text));
	}
	return pairs;
}

const char *brokers_log_name(const struct brokers *brokers)
{
	return brokers && brokers->log_fd >= 0 ? brokers->label.name : NULL;
}

bool brokers_collect_answers(struct brokers *brokers)
{
	return asking_collect(&brokers->asking, &brokers->plan->policy->network,
			      brokers->all[BROKER_OUTWARD].channel_fd);
}

void brokers_dismiss(struct brokers *brokers)
{
	brokers->is_dismissed = true;
	asking_close(&brokers->asking);
	for (size_t i = 0; i < BROKER_KINDS; i++)
		if (brokers->all[i].channel_fd >= 0)
			shutdown(brokers->all[i].channel_fd, SHUT_WR);
}

static void take_refusal(const struct broker_refused_message *refused, struct result *result)
{
	if (refused->is_failure)
		result_note(result, "%s", refused->text);
	else
		result_deny(result, ACTION_BLOCKED,
			    pool_copy(&result->pool, refused->target,
				      strnlen(refused->target, sizeof(refused->target))),
			    "%s", refused->text);
}

bool brokers_await_reply(struct brokers *brokers, enum broker_kind kind, enum broker_phase phase,
			 struct broker_message *message, struct result *result)
{
	uint64_t end_ms = clock_now_ms() + FINISH_MS;
	while (receive_by(&brokers->all[kind], end_ms, phase, message) == 0) {
		if (message->kind == FROM_BROKER_READY || message->kind == FROM_BROKER_SUMMARY)
			return true;
		if (clock_now_ms() >= end_ms)
			return false;
		if (message->kind == FROM_BROKER_REFUSED)
			take_refusal(&message->refused, result);
		if (brokers->is_dismissed || !is_question(brokers, kind, message))
			continue;
		const char *news = post(brokers, &message->question);
		if (news)
			result_note(result, "%s", news);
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
static bool take_summary(struct brokers *brokers, enum broker_kind kind, struct result *result)
{
	struct broker_message message;
	if (!brokers_await_reply(brokers, kind, BROKER_REPORTING, &message, result))
		return false;
	if (message.summary.unreported_count > 0)
		result_deny(result, ACTION_BLOCKED, "", "%d more were refused%s",
			    message.summary.unreported_count,
			    point_to_log(brokers, kind, &result->pool));
	if (message.summary.log_error < 0)
		result_note(result, "the audit log is incomplete: %s",
			    error_reason(message.summary.log_error));
	return true;
}

void brokers_finish(struct brokers *brokers, struct result *result)
{
	for (enum broker_kind kind = 0; kind < BROKER_KINDS; kind++)
		if (brokers->all[kind].is_ready &&
		    (brokers->all[kind].was_lost || !take_summary(brokers, kind, result)))
			result_deny(
				result, ACTION_BLOCKED, "",
				"the broker ended before the run did, and all connections with it%s",
				point_to_log(brokers, kind, &result->pool));
}

void brokers_report(struct brokers *brokers, struct result *result)
{
	const struct broker_process *outward = &brokers->all[BROKER_OUTWARD];
	if (outward->channel_fd >= 0 &&
	    (broker_send(outward->channel_fd, (struct broker_message){ TO_BROKER_REPORT }) < 0 ||
	     !take_summary(brokers, BROKER_OUTWARD, result)))
		brokers_lose(brokers, BROKER_OUTWARD);
	if (outward->was_lost)
		result_deny(
			result, ACTION_BLOCKED, "",
			"the broker has ended, so the network is closed until the sandbox is started again");
}

void brokers_close(struct brokers *brokers)
{
	asking_close(&brokers->asking);
	listenings_close(&brokers->published.sockets);
	close_fd(&brokers->log_fd);
	for (size_t i = 0; i < BROKER_KINDS; i++)
		broker_end(&brokers->all[i]);
	program_end(&brokers->ssh_pidfd);
	close_fd(&brokers->source_fd);
	program_wait(&brokers->source_pidfd);
	pool_free(&brokers->pool);
}
