#include "front/serve/upstream.h"

#include <curl/curl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "front/lib/lib.h"
#include "net/wire/body.h"
#include "plan/core/plan.h"

#define READ_BYTES (64 * KIB)
#define EARLY_BYTES_MAX (4 * MIB) /* of a response that comes while the request is being sent */
#define ANSWER_BYTES_MAX (128 * MIB)
#define ERROR_OUTPUT_BYTES KIB
#define CONNECT_MS 5000
#define KEEPALIVE_SECONDS 3 /* a peer that has vanished is noticed after ten of these */
#define FAILURE_MS 2000
#define RELAY_LINGER_MS 500

struct upstream {
	int read_fd, write_fd, client_fd;
	uint64_t deadline_ms; /* or 0 */
	struct text in;
	size_t at;
	bool is_at_eof, is_at_end;
	struct body body;
	struct cursor piece; /* of the body, that is yet to be read */

	CURL *curl;
	const struct peer *peer;

	hutch_process *process;
	bool is_relay;      /* to a port */
	uint64_t closed_ms; /* or 0 */
	struct registry *registry;
	char id[ID_BYTES_MAX + 1];
	struct upstream *next;
};

/* Cancelling a `hutch exec` would kill the command that it has started, so each is left to end.
 * A relay starts none, and a service that doesn't read would keep it from ending. */
static _Atomic(struct upstream *) lingering;

static struct upstream *upstream_new(int client_fd, struct error *err)
{
	struct upstream *upstream = malloc(sizeof(*upstream));
	if (upstream)
		*upstream = (struct upstream){ -1, -1, client_fd };
	else
		fail(err, -ENOMEM, "pass the request on");
	return upstream;
}

static int start_envd(struct upstream *upstream, const char *name, const char *argument,
		      struct error *err)
{
	const char *envd = PLAN_ENVD;
	const char *words[] = { "hutch", "exec", name,     PIPE_RECORD_OPTION,
				"--",    envd,   argument, NULL };
	int status = lib_start_by(lib_spawn, "outlives the server",
				  &(struct strings){ words, COUNT_OF(words) - 1 - !argument }, true,
				  &upstream->process);
	if (status < 0)
		return fail(err, status, "start hutch");
	hutch_limit_output(upstream->process, ERROR_OUTPUT_BYTES);
	upstream->write_fd = hutch_take_stream(upstream->process, STDIN_FILENO);
	upstream->read_fd = hutch_take_stream(upstream->process, STDOUT_FILENO);
	fcntl(upstream->write_fd, F_SETFL, O_NONBLOCK);
	fcntl(upstream->read_fd, F_SETFL, O_NONBLOCK);
	return 0;
}

struct upstream *upstream_to_envd(struct registry *registry, const struct sandbox *sandbox,
				  const char *argument, int client_fd, struct error *err)
{
	struct upstream *upstream = upstream_new(client_fd, err);
	if (!upstream)
		return NULL;
	upstream->registry = registry;
	memcpy(upstream->id, sandbox->id, sizeof(upstream->id));
	upstream->is_relay = argument && argument[0] != '-';
	unsigned most = upstream->is_relay ? UPSTREAM_PORT_REQUESTS_MAX : UPSTREAM_REQUESTS_MAX;
	if (registry_count_requests(registry, sandbox->id, 1) > most)
		fail_saying(err, -EDQUOT, "a sandbox takes at most %u requests at once", most);
	else if (start_envd(upstream, sandbox->name, argument, err) == 0)
		return upstream;
	upstream_close(upstream);
	return NULL;
}

/* libcurl only connects, and does the TLS. */
struct upstream *upstream_to_peer(const struct settings *settings, const struct peer *peer,
				  int client_fd, struct error *err)
{
	struct upstream *upstream = upstream_new(client_fd, err);
	if (!upstream)
		return NULL;
	upstream->peer = peer;
	CURL *curl = upstream->curl = curl_easy_init();
	struct curl_blob authority = { (void *)settings->peer_ca,
				       settings->peer_ca ? strlen(settings->peer_ca) : 0 };
	curl_easy_setopt(curl, CURLOPT_URL, peer->url);
	curl_easy_setopt(curl, CURLOPT_CONNECT_ONLY, 1L);
	curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_MS);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPIDLE, (long)KEEPALIVE_SECONDS);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPINTVL, (long)KEEPALIVE_SECONDS);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_PROXY, "");
	if (settings->peer_ca) {
		curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &authority);
		curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
	}
	CURLcode code =
		curl_easy_perform(curl)
			?: curl_easy_getinfo(curl, CURLINFO_ACTIVESOCKET, &upstream->read_fd);
	upstream->write_fd = upstream->read_fd;
	if (code == CURLE_OK)
		return upstream;
	fail_saying(err, -EHOSTUNREACH, "the node '%s' can't be reached: %s", peer->node,
		    curl_easy_strerror(code));
	upstream_close(upstream);
	return NULL;
}

void upstream_close(struct upstream *upstream)
{
	if (!upstream)
		return;
	text_free(&upstream->in);
	curl_easy_cleanup(upstream->curl);
	if (upstream->process) {
		close_fd(&upstream->read_fd);
		close_fd(&upstream->write_fd);
	}
	if (upstream->process && hutch_wait(upstream->process, 0) == -EAGAIN) {
		upstream->closed_ms = upstream->closed_ms ?: clock_now_ms();
		if (upstream->is_relay && clock_now_ms() - upstream->closed_ms > RELAY_LINGER_MS) {
			upstream->is_relay = false;
			hutch_cancel(upstream->process);
		}
		upstream->next = lingering;
		while (!atomic_compare_exchange_weak(&lingering, &upstream->next, upstream))
			continue;
		return;
	}
	hutch_free(upstream->process);
	if (upstream->registry)
		registry_count_requests(upstream->registry, upstream->id, -1);
	free(upstream);
}

void upstream_reap(void)
{
	for (struct upstream *next, *one = atomic_exchange(&lingering, NULL); one; one = next) {
		next = one->next;
		upstream_close(one);
	}
}

/* The next two never block. */
static ssize_t send_some(const struct upstream *upstream, const void *bytes, size_t size)
{
	if (!upstream->curl) {
		ssize_t sent = write(upstream->write_fd, bytes, size);
		return sent < 0 ? -errno : sent;
	}
	CURLcode code = curl_easy_send(upstream->curl, bytes, size, &size);
	return code == CURLE_OK ? (ssize_t)size : code == CURLE_AGAIN ? -EAGAIN : -EPIPE;
}

static int receive_some(struct upstream *upstream)
{
	struct text *in = &upstream->in;
	if (upstream->at > 0)
		memmove(in->data, in->data + upstream->at, in->size -= upstream->at);
	upstream->at = 0;
	if (!text_reserve(in, READ_BYTES))
		return -ENOMEM;
	size_t size = 0;
	if (upstream->curl) {
		if (curl_easy_recv(upstream->curl, in->data + in->size, READ_BYTES, &size) ==
		    CURLE_AGAIN)
			return -EAGAIN;
	} else {
		ssize_t got = read(upstream->read_fd, in->data + in->size, READ_BYTES);
		if (got < 0)
			return -errno;
		size = (size_t)got;
	}
	in->size += size;
	upstream->is_at_eof = size == 0;
	return 0;
}

static int await(const struct upstream *upstream, bool reads, bool writes)
{
	struct pollfd polls[] = { { upstream->client_fd, POLLRDHUP },
				  { reads ? upstream->read_fd : -1, POLLIN },
				  { writes ? upstream->write_fd : -1, POLLOUT } };
	int wait_ms =
		upstream->deadline_ms ? (int)excess(upstream->deadline_ms, clock_now_ms()) : -1;
	if (poll(polls, COUNT_OF(polls), wait_ms) == 0)
		return -ETIMEDOUT;
	return polls[0].revents ? -ECONNRESET : 0;
}

/* Returns -EPIPE at the end. */
static int fill(struct upstream *upstream)
{
	int status;
	while ((status = receive_some(upstream)) == -EAGAIN)
		if ((status = await(upstream, true, false)) < 0)
			break;
	return status ?: upstream->is_at_eof ? -EPIPE : 0;
}

int upstream_write(struct upstream *upstream, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t sent = send_some(upstream, (const char *)bytes + done, size - done);
		if (sent >= 0) {
			done += (size_t)sent;
			continue;
		}
		if (sent != -EAGAIN || upstream->in.size > EARLY_BYTES_MAX)
			return -EPIPE;
		int status = upstream->is_at_eof ? -EAGAIN : receive_some(upstream);
		if (status == -EAGAIN)
			status = await(upstream, !upstream->is_at_eof, true);
		if (status < 0)
			return status;
	}
	return 0;
}

static struct cursor unread(const struct upstream *upstream)
{
	return cursor_over(text_string(&upstream->in) + upstream->at,
			   upstream->in.size - upstream->at);
}

static int explain_silence(struct upstream *upstream, struct error *err)
{
	if (upstream->peer)
		return fail_saying(err, -EHOSTUNREACH, "the node '%s' gave no answer",
				   upstream->peer->node);
	close_fd(&upstream->write_fd);
	const struct hutch_result *result = hutch_wait(upstream->process, FAILURE_MS) == 0
						    ? hutch_result(upstream->process)
						    : NULL;
	const char *why = result ? result->message ?: result->err.bytes : "";
	enum error_kind kind = error_kind_parse(result ? result->error_code ?: "" : "");
	if (kind == ERROR_NOT_FOUND)
		return fail_saying(err, -EPROTO, "The sandbox was not found");
	if (kind == ERROR_STOPPED)
		return fail_saying(
			err, -EPROTO,
			"The sandbox has stopped, as it does at a limit such as --disk. Connect to it again to start it");
	return fail_saying(err, -EPROTO, "The sandbox gave no answer%s%s", why[0] ? ": " : "", why);
}

int upstream_read_head(struct upstream *upstream, struct pool *pool, bool answers_head,
		       struct head *head, struct error *err)
{
	for (size_t total = 0; total == 0 || (head->status < 200 && head->status != 101);) {
		size_t scanned = 0, size;
		while (!(size = http_block_size(unread(upstream), &scanned))) {
			int status = unread(upstream).left > HTTP_HEAD_BYTES_MAX ? -EFBIG
										 : fill(upstream);
			if (status < 0)
				return status == -EPIPE
					       ? explain_silence(upstream, err)
					       : fail_saying(
							 err, -EPROTO,
							 "The sandbox gave no usable answer: %s",
							 error_reason(status));
		}
		const char *fault =
			(total += size) > HTTP_HEAD_BYTES_MAX
				? "its head is too long"
				: http_read_response(pool, cursor_over(unread(upstream).at, size),
						     answers_head, head);
		if (fault)
			return fail_saying(err, -EPROTO, "The sandbox's answer is not HTTP: %s",
					   fault);
		upstream->at += size;
	}
	upstream->body = body_begin(head);
	return 0;
}

ssize_t upstream_read(struct upstream *upstream, char *bytes, size_t size)
{
	while (upstream->piece.left == 0 && !upstream->is_at_end) {
		struct cursor in = unread(upstream), piece;
		enum body_event event = body_next(&upstream->body, &in, &piece);
		upstream->at = upstream->in.size - in.left;
		upstream->is_at_end = event == BODY_END;
		if (event == BODY_DATA)
			upstream->piece = piece;
		int status = event == BODY_MALFORMED    ? -EPROTO
			     : event == BODY_INCOMPLETE ? fill(upstream)
							: 0;
		if (status < 0)
			return status == -EPIPE && upstream->body.framing == FRAMING_UNTIL_CLOSE
				       ? 0
				       : status;
	}
	size = min_u64(size, upstream->piece.left);
	if (size > 0)
		memcpy(bytes, cursor_take(&upstream->piece, size), size);
	return (ssize_t)size;
}

void upstream_tunnel(struct upstream *upstream, int fd)
{
	upstream->client_fd = fd;
	fcntl(fd, F_SETFL, 0);
	for (char bytes[READ_BYTES];;) {
		struct cursor in = unread(upstream);
		upstream->at = upstream->in.size;
		if (write_all(fd, in.at, in.left) < 0 || upstream->is_at_eof)
			return;
		int status = receive_some(upstream);
		struct pollfd polls[] = { { fd, POLLIN }, { upstream->read_fd, POLLIN } };
		if ((status < 0 && status != -EAGAIN) ||
		    poll(polls, COUNT_OF(polls), status == 0 ? 0 : -1) < 0)
			return;
		ssize_t size = polls[0].revents ? read(fd, bytes, sizeof(bytes)) : 0;
		if (polls[0].revents &&
		    (size <= 0 || upstream_write(upstream, bytes, (size_t)size) < 0))
			return;
	}
}

static int call(struct upstream *upstream, const struct text *request, json_t **answer,
		struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text body = { 0 };
	struct head head;
	upstream_write(upstream, request->data, request->size);
	if (upstream_read_head(upstream, &pool, false, &head, err) < 0)
		return err->code;
	size_t most = upstream->peer ? ANSWER_BYTES_MAX : READ_BYTES;
	for (ssize_t size = 1; size > 0; body.size += (size_t)size)
		if (body.size > most || !text_reserve(&body, READ_BYTES) ||
		    (size = upstream_read(upstream, body.data + body.size, READ_BYTES)) < 0)
			return fail_saying(err, -EPROTO, "the answer is cut short, or too long");
	if (answer)
		*answer = json_loadb(body.data, body.size, 0, NULL);
	return head.status;
}

int upstream_call(struct upstream *upstream, const char *method, const char *target,
		  const char *key, const json_t *body, unsigned timeout_ms, json_t **answer,
		  struct error *err)
{
	AUTO_TEXT struct text request = { 0 };
	char *text = body ? json_dumps(body, JSON_COMPACT) : NULL;
	text_printf(&request,
		    "%s %s HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n" UPSTREAM_FORWARDED
		    ": 1\r\n",
		    method, target);
	if (key)
		text_printf(&request, "X-API-Key: %s\r\n", key);
	text_printf(&request, "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s",
		    strlen(text ?: ""), text ?: "");
	free(text);
	upstream->deadline_ms = clock_now_ms() + timeout_ms;
	int status = call(upstream, &request, answer, err);
	upstream_close(upstream);
	return status;
}
