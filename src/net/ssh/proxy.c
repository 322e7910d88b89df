#include "net/ssh/proxy.h"

#include <stdlib.h>
#include <time.h>

#include "base/fd.h"
#include "net/ssh/agent.h"
#include "net/ssh/connector.h"

#define CLIENTS_MAX 64
#define STEPS_IN_A_TURN 16
#define FRAME_BYTES_MAX (sizeof(uint32_t) + SSH_MESSAGE_BYTES_MAX)

/* What the log has for a host, where a request concerns none. */
static const struct target AGENT = { .host.name = "ssh-agent" };

struct ssh_proxy {
	struct broker *broker;
	struct ssh_grants grants;
	struct event event;
	size_t client_count;
};

struct client {
	struct stream_owner owner;
	struct ssh_proxy *proxy;
	struct stream inside, agent;
	struct event turn; /* its next, after the other connections have had theirs */
	struct ssh_session session;
	struct ssh_verdict asked;
	bool awaits_agent, is_over;
};

static void report(const struct ssh_proxy *proxy, const struct ssh_host *host, enum reason reason,
		   const char *text)
{
	struct refusal refusal = refusal_new(reason, "%s", text);
	audit_refuse(&proxy->broker->audit, host ? &host->target : &AGENT, &refusal);
}

static void log_signature(const struct ssh_proxy *proxy, const struct ssh_verdict *verdict)
{
	if (verdict->request == SSH_REQUEST_LOGIN || verdict->request == SSH_REQUEST_OBJECT)
		audit_allow(&proxy->broker->audit,
			    &(struct audit_entry){ verdict->host ? &verdict->host->target : &AGENT,
						   "--ssh",
						   .method = verdict->host ? "LOGIN" : "SIGN" });
}

static void send_to(struct client *client, struct stream *stream, const struct text *message)
{
	if (message->failed)
		client->is_over = true;
	else
		ssh_put(&stream->out.text, ssh_view(message));
}

static void judge(struct client *client, struct cursor message)
{
	AUTO_TEXT struct text request = { 0 }, answer = { 0 };
	struct ssh_verdict verdict = ssh_judge(&client->proxy->grants, &client->session, message,
					       (uint64_t)time(NULL), &request);
	if (!verdict.refusal) {
		client->asked = verdict;
		client->awaits_agent = true;
		log_signature(client->proxy, &verdict);
		send_to(client, &client->agent, &request);
		return;
	}
	if (!verdict.is_quiet)
		report(client->proxy, verdict.host, REASON_SSH_AGENT, verdict.refusal);
	ssh_write_refusal(verdict.request, verdict.refusal, &answer);
	send_to(client, &client->inside, &answer);
}

static void pass_answer(struct client *client, struct cursor message)
{
	AUTO_TEXT struct text answer = { 0 };
	const char *problem =
		ssh_answer(&client->proxy->grants, client->asked.request, message, &answer);
	if (problem)
		report(client->proxy, client->asked.host, REASON_SSH_AGENT, problem);
	client->awaits_agent = false;
	send_to(client, &client->inside, &answer);
}

/* Reads from the side whose turn it is. Returns whether that got anywhere. */
static bool step(struct client *client)
{
	bool progress = stream_flush(&client->agent);
	progress |= stream_flush(&client->inside);
	client->is_over = client->inside.write_failed;
	if (client->is_over || stream_backlog(&client->inside) > 0)
		return progress;

	struct stream *from = client->awaits_agent ? &client->agent : &client->inside;
	progress |= stream_fill(from, FRAME_BYTES_MAX);
	struct cursor rest = buffer_view(&from->in), message;
	uint32_t size;
	if (cursor_number(&(struct cursor){ rest.at, rest.left }, 4, &size) &&
	    size > SSH_MESSAGE_BYTES_MAX) {
		report(client->proxy, NULL, REASON_SSH_AGENT, "a message has more than 256 KiB");
		client->is_over = true;
	} else if (ssh_take(&rest, &message)) {
		(client->awaits_agent ? pass_answer : judge)(client, message);
		progress = buffer_drop_before(&from->in, rest);
	} else {
		client->is_over = from->at_end;
	}
	return progress;
}

static void client_free(struct client *client)
{
	client->proxy->client_count--;
	event_del(&client->turn);
	stream_close(&client->inside, false);
	stream_close(&client->agent, false);
	ssh_session_free(&client->session);
	free(client);
}

static void wake(struct stream_owner *owner)
{
	struct client *client = (struct client *)owner;
	bool progress = true;
	for (int i = 0; progress && !client->is_over && i < STEPS_IN_A_TURN; i++) {
		progress = step(client);
		client->is_over |=
			stream_lacks_memory(&client->inside) || stream_lacks_memory(&client->agent);
	}
	if (client->is_over)
		client_free(client);
	else if (progress)
		event_add(&client->turn, &(struct timeval){ 0 });
}

static void on_turn(evutil_socket_t fd, short what, void *owner)
{
	(void)fd, (void)what;
	wake(owner);
}

static void admit(struct ssh_proxy *proxy, struct ssh_pair *pair)
{
	struct broker *broker = proxy->broker;
	struct client *client = calloc(1, sizeof(*client));
	if (!client)
		return;
	*client = (struct client){ { broker->base, &broker->pipes, wake }, proxy };
	proxy->client_count++;
	evtimer_assign(&client->turn, broker->base, on_turn, &client->owner);
	if (stream_open(&client->inside, &client->owner, take_fd(&pair->client_fd)) &&
	    stream_open(&client->agent, &client->owner, take_fd(&pair->agent_fd)))
		wake(&client->owner);
	else
		client_free(client);
}

static void on_pair(evutil_socket_t fd, short what, void *context)
{
	(void)what;
	struct ssh_proxy *proxy = context;
	struct ssh_pair pair;
	int status = ssh_pair_receive(fd, &pair);
	if (status == -EPIPE)
		event_del(&proxy->event);
	if (status < 0)
		return;
	if (pair.agent_fd < 0)
		report(proxy, NULL, REASON_UNREACHABLE, error_reason(pair.error));
	else if (proxy->client_count == CLIENTS_MAX)
		report(proxy, NULL, REASON_BUSY, "too many connections to it are open");
	else
		admit(proxy, &pair);
	close_fd(&pair.client_fd);
	close_fd(&pair.agent_fd);
}

int ssh_proxy_start(struct broker *broker, int *channel_fd, struct error *err)
{
	struct pool *pool = &broker->settings.policy.pool;
	struct ssh_proxy *proxy = pool_alloc(pool, sizeof(*proxy));
	if (!proxy)
		return pool_check(pool, err);
	proxy->broker = broker;
	ssh_grants_read(pool, &broker->settings.config.lists[BROKER_SSH], &proxy->grants);
	event_assign(&proxy->event, broker->base, take_fd(channel_fd), EV_READ | EV_PERSIST,
		     on_pair, proxy);
	return event_add(&proxy->event, NULL) < 0 ? fail(err, -errno, "listen for --ssh")
						  : pool_check(pool, err);
}
