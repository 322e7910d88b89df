/*
 * Writes to a task's FIFO as `nomad alloc exec` would, over a WebSocket. Debian 12's libcurl has
 * none, but one that only sends is small: of the answer, just the status line is read.
 */
#include <poll.h>
#include <unistd.h>

#include "base/base64.h"
#include "front/batch/nomad_api.h"
#include "front/batch/task.h"

#define CHUNK_BYTES (32 * KIB) /* as JSON, it still has a 16-bit length */
#define STALL_MS 30000
#define DRAIN_BYTES_MAX MIB
#define HEAD_BYTES_MAX (8 * KIB)
#define WHOLE_TEXT_FRAME 0x81
#define MASKED 0x80
#define SHORT_SIZE_MAX 125
#define COMMAND                                                                                    \
	"[\"/bin/sh\",\"-c\",\"cd \\\"$NOMAD_TASK_DIR/..\\\" && test -p " TASK_FIFO                \
	" && exec cat >" TASK_FIFO "\"]"

struct peer {
	CURL *curl;
	int signal_fd;
};

static int await(const struct peer *peer, short events)
{
	curl_socket_t fd = CURL_SOCKET_BAD;
	curl_easy_getinfo(peer->curl, CURLINFO_ACTIVESOCKET, &fd);
	struct pollfd fds[] = { { fd, events }, { peer->signal_fd, POLLIN } };
	if (poll(fds, COUNT_OF(fds), STALL_MS) <= 0)
		return -ETIMEDOUT;
	return fds[1].revents ? -EINTR : 0;
}

static int send_all(const struct peer *peer, const struct text *text)
{
	int status = text->failed ? -ENOMEM : 0;
	for (size_t at = 0, sent = 0; status == 0 && at < text->size; at += sent, sent = 0) {
		CURLcode code = curl_easy_send(peer->curl, text->data + at, text->size - at, &sent);
		if (code == CURLE_AGAIN)
			status = await(peer, POLLOUT);
		else if (code != CURLE_OK)
			return -EPIPE;
	}
	return status;
}

/* Reads until `end` has come, or with NULL until Nomad hangs up. */
static int read_until(const struct peer *peer, const char *end, size_t most, struct text *text)
{
	int status = 0;
	while (status == 0 && !(end && strstr(text_string(text), end))) {
		char bytes[KIB];
		size_t size = 0;
		CURLcode code = curl_easy_recv(peer->curl, bytes, sizeof(bytes), &size);
		if (code != CURLE_AGAIN && size == 0)
			return end ? -ECONNRESET : 0;
		text_add(text, bytes, size);
		if (text->failed || text->size > most)
			return -EMSGSIZE;
		if (size == 0)
			status = await(peer, POLLIN);
	}
	return status;
}

/* A mask keeps a web page's script from choosing the bytes on the wire. Here, zeros will do. */
static int send_message(const struct peer *peer, const struct text *message)
{
	AUTO_TEXT struct text frame = { .failed = message->failed };
	text_put_number(&frame, WHOLE_TEXT_FRAME, 1);
	text_put_number(&frame, MASKED | min_u64(message->size, SHORT_SIZE_MAX + 1), 1);
	if (message->size > SHORT_SIZE_MAX)
		text_put_number(&frame, message->size, 2);
	text_put_number(&frame, 0, 4);
	text_add(&frame, text_string(message), message->size);
	return send_all(peer, &frame);
}

/* No bytes are the end. */
static int send_input(const struct peer *peer, const char *bytes, size_t size)
{
	AUTO_TEXT struct text message = { 0 };
	text_put(&message, size ? "{\"stdin\":{\"data\":\"" : "{\"stdin\":{\"close\":true}}");
	if (size) {
		base64_encode(bytes, size, &message);
		text_put(&message, "\"}}");
	}
	return send_message(peer, &message);
}

static int upgrade(const struct peer *peer, const struct nomad_api *api, const char *allocation)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text request = { 0 }, head = { 0 };
	const char *host = strstr(api->address, "//") + 2, *base = host + strcspn(host, "/");
	text_printf(
		&request,
		"GET %s/v1/client/allocation/%s/exec?task=" TASK_NAME
		"&tty=false&command=%s%s HTTP/1.1\r\n"
		"Host: %.*s\r\nX-Nomad-Token: %s\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n",
		base, http_escape(&pool, allocation), http_escape(&pool, COMMAND), api->scope,
		(int)(base - host), host, api->token);
	request.failed |= pool.failed;
	int status =
		send_all(peer, &request) ?: read_until(peer, "\r\n\r\n", HEAD_BYTES_MAX, &head);
	if (status < 0)
		return status;
	return after_prefix(text_string(&head), "HTTP/1.1 101") ? 0 : -EPROTO;
}

static int send_inputs(const struct peer *peer, const struct text *start, int fd)
{
	char bytes[CHUNK_BYTES];
	int status = 0;
	for (size_t at = 0; status == 0 && at < start->size; at += CHUNK_BYTES)
		status = send_input(peer, start->data + at, min_u64(start->size - at, CHUNK_BYTES));
	for (off_t at = 0, size = 1; status == 0 && size > 0; at += size) {
		size = pread(fd, bytes, sizeof(bytes), at);
		status = size < 0 ? -errno : send_input(peer, bytes, (size_t)size);
	}
	return status;
}

/* Nomad's reason for hanging up is the text at the end of what it sent. */
static const char *close_reason(const struct text *answer)
{
	const char *start = text_string(answer) + answer->size;
	while (start > text_string(answer) && start[-1] >= ' ' && start[-1] <= '~')
		start--;
	return start;
}

int nomad_exec_send(const struct nomad_api *api, const char *allocation, const struct text *start,
		    int fd, struct error *err)
{
	AUTO_TEXT struct text answer = { 0 };
	struct peer peer = { curl_easy_init(), api->signal_fd };
	if (nomad_api_connect(api, peer.curl, err) < 0) {
		curl_easy_cleanup(peer.curl);
		return err->code;
	}
	int status = upgrade(&peer, api, allocation) ?: send_inputs(&peer, start, fd);
	if (status == 0 || status == -EPIPE)
		status = read_until(&peer, NULL, DRAIN_BYTES_MAX, &answer) ?: status;
	curl_easy_cleanup(peer.curl);
	if (status == 0 && memmem(text_string(&answer), answer.size, "\"exited\"", 8))
		return 0;
	const char *reason = close_reason(&answer);
	return fail_saying(err, -EAGAIN, "cannot send the job to its node: %.200s",
			   reason[0] ? reason : error_reason(status ?: -EPROTO));
}
