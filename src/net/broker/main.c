/* hutch-broker: sets itself up as its config says, and then serves until the channel closes. */
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "net/broker/confine.h"
#include "net/broker/connection.h"
#include "net/broker/listener.h"
#include "net/broker/queries.h"
#include "net/namespace.h"
#include "net/ssh/proxy.h"

/* For listeners, pipes, lookups and second attempts to connect. */
#define SPARE_DESCRIPTORS 256
#define DRAIN_CHECK_US 10000

struct service {
	struct broker broker;
	struct event channel, lookups, source, drain;
	struct error *err;
	int status;
};

static void on_lookup(evutil_socket_t fd, short what, void *context)
{
	(void)what;
	eventfd_read(fd, &(eventfd_t){ 0 });
	queries_resume(context);
	connections_wake_waiting(context);
}

static void on_source(evutil_socket_t fd, short what, void *context)
{
	(void)fd, (void)what;
	struct service *service = context;
	if (!secrets_receive(&service->broker.secrets))
		event_del(&service->source);
	connections_wake_waiting(&service->broker);
}

static void on_drain_check(evutil_socket_t fd, short what, void *context)
{
	(void)fd, (void)what, (void)context;
}

static void begin_to_finish(struct service *service)
{
	struct broker *broker = &service->broker;
	broker->finish_at_ms = clock_now_ms() + BROKER_DRAIN_MS;
	event_del(&service->channel);
	listeners_stop(broker);
	connections_wake_waiting(broker);
	if (broker->connection_count > 0)
		event_add(&service->drain, &(struct timeval){ .tv_usec = DRAIN_CHECK_US });
}

static void on_message(evutil_socket_t fd, short what, void *context)
{
	(void)what;
	struct service *service = context;
	struct broker *broker = &service->broker;
	struct broker_message message;
	if (broker_receive(fd, BROKER_SERVES, &message) < 0) {
		begin_to_finish(service);
		return;
	}

	if (message.kind == TO_BROKER_LISTEN && message.listen.role == LISTEN_SSH_AGENT) {
		service->status = ssh_proxy_start(broker, &message.listen.fd, service->err);
	} else if (message.kind == TO_BROKER_LISTEN) {
		service->status = listeners_add(broker, &message.listen, service->err);
	} else if (message.kind == TO_BROKER_GO) {
		close_fd(&broker->audit.refusals_fd);
		broker->audit.refusals_fd = take_fd(&message.go.refusals_fd);
		service->status = listeners_start(broker, service->err);
	} else if (message.kind == TO_BROKER_CONFIG) {
		service->status =
			reload_rules(broker, message.config.config_fd, service->err)
				?: broker_send(fd, (struct broker_message){ FROM_BROKER_READY });
		connections_wake_waiting(broker);
	} else if (message.kind == TO_BROKER_REPORT) {
		ages_report(&broker->ages, &broker->settings.policy.network, fd);
		audit_report(&broker->audit, fd);
	} else if (message.kind == TO_BROKER_ANSWER) {
		asks_settle(&broker->asks, (size_t)message.answer.number,
			    (enum answer)message.answer.answer);
		connections_wake_waiting(broker);
	}
	broker_close_fds(&message);
}

static int open_loop(struct service *service, struct error *err)
{
	struct broker *broker = &service->broker;
	struct event_config *config = event_config_new();
	if (config && event_config_require_features(config, EV_FEATURE_ET) == 0 &&
	    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV) == 0)
		broker->base = event_base_new_with_config(config);
	if (config)
		event_config_free(config);
	if (!broker->base || resolver_open(&broker->resolver) < 0)
		return fail(err, -errno, "start the broker's event loop");

	event_assign(&service->channel, broker->base, BROKER_CHANNEL_FD, EV_READ | EV_PERSIST,
		     on_message, service);
	event_assign(&service->lookups, broker->base, broker->resolver.done_fd,
		     EV_READ | EV_PERSIST, on_lookup, broker);
	event_assign(&service->drain, broker->base, -1, EV_PERSIST, on_drain_check, NULL);
	if (event_add(&service->channel, NULL) < 0 || event_add(&service->lookups, NULL) < 0)
		return fail(err, -errno, "start the broker's event loop");

	TAILQ_INIT(&broker->connections);
	TAILQ_INIT(&broker->holds.all);
	broker->holds.raw_v4_fd = broker->holds.raw_v6_fd = -1;
	size_t descriptors = confine_raise_fd_limit();
	broker->connection_max =
		min_u64(BROKER_CONNECTIONS_MAX,
			(descriptors - min_u64(descriptors / 4, SPARE_DESCRIPTORS)) / 2);
	return 0;
}

static int hear_source(struct service *service, int *source_fd, struct error *err)
{
	struct broker *broker = &service->broker;
	if ((broker->secrets.source_fd = take_fd(source_fd)) < 0)
		return 0;
	event_assign(&service->source, broker->base, broker->secrets.source_fd,
		     EV_READ | EV_PERSIST, on_source, service);
	return event_add(&service->source, NULL) < 0 ? fail(err, -errno, "wait for new secrets")
						     : 0;
}

static int make_authority(struct broker *broker, struct error *err)
{
	struct broker_message made = { FROM_BROKER_AUTHORITY, .authority = { "" } };
	if (authority_create(&broker->tls.authority, made.authority.text,
			     sizeof(made.authority.text), err) < 0)
		return err->code;
	int status = broker_send(BROKER_CHANNEL_FD, made);
	return status < 0 ? fail(err, status, "report to the supervisor") : 0;
}

static int obey(struct service *service, struct broker_config_message *config, struct error *err)
{
	struct broker *broker = &service->broker;
	if (settings_load(&broker->settings, config->config_fd, err) < 0 ||
	    secrets_load(&broker->secrets, &broker->settings, err) < 0 ||
	    hear_source(service, &config->source_fd, err) < 0)
		return err->code;
	const struct broker_config *read = &broker->settings.config;
	broker->is_inside = config->network_fd >= 0;
	broker->audit.log_fd = take_fd(&config->log_fd);
	broker->audit.refusals_fd = -1;

	broker->tls.trusted = read->lists[BROKER_TRUST];
	if ((broker->tls.trusted.count > 0 || broker_config_first(read, BROKER_SSH_AGENT)) &&
	    !OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CONFIG, NULL)) /* while its files are in reach */
		return refuse(err, "cannot load OpenSSL's settings");
	if (confine_complete(broker_config_first(read, BROKER_BY_ROOT), config->network_fd, err) <
	    0)
		return err->code;
	int status = broker_send(BROKER_CHANNEL_FD, (struct broker_message){ FROM_BROKER_READY });
	return status < 0 ? fail(err, status, "report to the supervisor") : 0;
}

static bool is_finished(const struct broker *broker)
{
	return broker->finish_at_ms > 0 &&
	       (clock_now_ms() >= broker->finish_at_ms || !connections_owe_anything(broker));
}

static int serve(struct service *service, struct error *err)
{
	struct broker *broker = &service->broker;
	struct broker_message first;
	if (confine_detach(err) < 0 || open_loop(service, err) < 0)
		return err->code;
	do {
		if (broker_receive(BROKER_CHANNEL_FD, BROKER_AWAITS_CONFIG, &first) < 0)
			return refuse(err, "the broker got no configuration");
		if (first.kind == TO_BROKER_MAKE_AUTHORITY && make_authority(broker, err) < 0)
			return err->code;
	} while (first.kind != TO_BROKER_CONFIG);
	int status = obey(service, &first.config, err);
	broker_close_fds(&first);

	while (status == 0 && !is_finished(broker))
		status = event_base_loop(broker->base, EVLOOP_ONCE) < 0
				 ? fail(err, -errno, "wait for connections")
				 : service->status;
	if (status == 0) {
		ages_report(&broker->ages, &broker->settings.policy.network, BROKER_CHANNEL_FD);
		audit_finish(&broker->audit, BROKER_CHANNEL_FD);
	}
	return status;
}

int main(void)
{
	struct stat st;
	if (fstat(BROKER_CHANNEL_FD, &st) < 0 || !S_ISSOCK(st.st_mode)) {
		fputs(BROKER_PROGRAM " is started by hutch. See: hutch run --help\n", stderr);
		return EXIT_FAILURE;
	}
	struct error err;
	struct service service = { .err = &err };
	if (serve(&service, &err) < 0) {
		struct broker_message message = { FROM_BROKER_FAILED, .failed = { "" } };
		snprintf(message.failed.text, sizeof(message.failed.text), "%s", err.text);
		broker_send(BROKER_CHANNEL_FD, message);
	}

	/* A thread may be in the midst of a lookup, so no exit handler may run. */
	_exit(EXIT_SUCCESS);
}
