/*
 * Plays the command and the host on a connection whose requests the broker reads. An input is a
 * byte that chooses the version of HTTP, and then pieces: a byte of flags, a size, and the bytes.
 */
#include "fuzz.h"
#include "net/broker/connection.h"
#include "policy/options.h"

#define TARGET "a.test:443"
#define OPEN_PATH "/open"
#define STEPS_MAX 100000

enum piece_flag {
	FROM_SERVER = 1 << 0,
	IS_LAST = 1 << 1,
	COMES_LATE = 1 << 2,
	FINDS_NO_READER = 1 << 3,
};

static bool has_allowed;

void audit_allow(struct audit *audit, const struct audit_entry *entry)
{
	(void)audit;
	REQUIRE(after_prefix(entry->path, OPEN_PATH) && !strstr(entry->path, "/../"));
	has_allowed = true;
}

void audit_refuse(struct audit *audit, const struct target *target, const struct refusal *refusal)
{
	(void)audit, (void)target, (void)refusal;
}

bool connection_enter(struct connection *connection, enum phase phase)
{
	connection->phase = phase;
	return true;
}

bool connection_refuse(struct connection *connection, struct refusal refusal)
{
	(void)refusal;
	return connection_enter(connection, PHASE_REFUSING);
}

bool connection_close(struct connection *connection, bool badly)
{
	(void)badly;
	return connection_enter(connection, PHASE_CLOSING);
}

bool connection_is_due(struct connection *connection, uint64_t at_ms)
{
	return connection->now_ms >= at_ms;
}

bool dial_step(struct connection *connection)
{
	return connection->is_connected = true;
}

void dial_authorise_proxy(struct pool *pool, const struct proxy *proxy, struct fields *fields)
{
	(void)pool, (void)proxy, (void)fields;
}

static void open_broker(struct broker *broker)
{
	static const char *const FLAGS[] = { "--allow=* a.test" OPEN_PATH "/*",
					     "--secret=KEY@a.test", NULL };
	struct settings *settings = &broker->settings;
	struct pool *pool = &settings->policy.pool;
	struct error err;
	REQUIRE(options_parse(&settings->policy, FLAGS, &(struct front_switches){ 0 }, &err) == 0);
	strings_add(pool, &settings->config.lists[BROKER_PLACEHOLDER], "placeholder");
	strings_add(pool, &settings->config.lists[BROKER_SECRET], "made-up-secret");
	broker->secrets.source_fd = -1;
	REQUIRE(secrets_load(&broker->secrets, settings, &err) == 0);
	REQUIRE((broker->base = event_base_new()));
}

/* It has no socket, and is never ready. We fill and empty its buffers. */
static void open_stream(struct stream *stream, struct connection *connection)
{
	*stream = (struct stream){ &connection->owner, -1 };
	REQUIRE(event_assign(&stream->event, connection->broker->base, -1, 0, NULL, NULL) == 0);
}

static void settle(struct connection *connection, enum phase phase, bool has_readers)
{
	bool progress = true;
	for (int steps = 0; progress && connection->phase == phase; steps++) {
		REQUIRE(steps < STEPS_MAX);
		progress = phase == PHASE_HTTP1 ? http1_step(connection) : http2_step(connection);
		REQUIRE(phase == PHASE_HTTP2 || has_allowed ||
			stream_backlog(&connection->server) == 0);
		if (!has_readers)
			continue;
		progress |=
			stream_backlog(&connection->client) + stream_backlog(&connection->server) >
			0;
		buffer_free(&connection->client.out);
		buffer_free(&connection->server.out);
	}
}

static void play(struct connection *connection, const uint8_t *at, const uint8_t *end)
{
	for (enum phase phase = connection->phase; end - at >= 2 && connection->phase == phase;) {
		unsigned flags = at[0];
		size_t size = min_u64(at[1], (uint64_t)(end - at - 2));
		struct stream *from =
			flags & FROM_SERVER ? &connection->server : &connection->client;
		if (flags & COMES_LATE) {
			connection->now_ms += CONNECTION_HANDSHAKE_MS;
			settle(connection, phase, true);
		}
		if (from->owner && !from->at_end) {
			text_add(&from->in.text, (const char *)at + 2, size);
			from->at_end = flags & IS_LAST;
		}
		settle(connection, phase, !(flags & FINDS_NO_READER));
		at += 2 + size;
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct broker broker;
	if (!broker.base)
		open_broker(&broker);
	if (size == 0)
		return 0;

	struct target target;
	REQUIRE(target_parse(TARGET, strlen(TARGET), &target));
	struct connection connection = {
		.owner = { broker.base, &broker.pipes },
		.broker = &broker,
		.route = route_to(&broker.settings.policy.network, &target),
		.phase = data[0] & 1 ? PHASE_HTTP1 : PHASE_HTTP2,
		.now_ms = 1,
		.redactor.needles = &broker.secrets.needles,
	};
	connection.route.is_verified = true;
	has_allowed = false;
	broker.hint_count = 0;
	open_stream(&connection.client, &connection);
	open_stream(&connection.server, &connection);

	play(&connection, data + 1, data + size);
	http1_free(connection.http1);
	http2_free(connection.http2);
	redactor_free(&connection.redactor);
	stream_close(&connection.client, false);
	stream_close(&connection.server, false);
	return 0;
}
