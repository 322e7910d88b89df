/* The part of a policy that concerns the network, and the readers of its options' values. */
#pragma once

#include "net/rules/logins.h"
#include "net/rules/push.h"
#include "net/rules/rule.h"

#define NETWORK_FLAGS_MAX 1024
#define NETWORK_SECRETS_MAX 64
#define NETWORK_SECRET_BYTES_MIN 4
#define NETWORK_SECRET_BYTES_MAX 8192
#define NETWORK_SOURCE_NAME_BYTES_MAX 127
#define NETWORK_PORTS_MAX 64 /* of --publish, and of --host-port */
#define NETWORK_ASK_TIMEOUT_MS 60000

struct pin {
	struct host host;
	struct address address;
};

struct secret_use {
	const char *variable;
	struct target target; /* a port of 0 stands for each that is allowed */
};

/* A command outside that prints a secret's value. */
struct secret_source {
	const char *variable, *command;
};

struct publication {
	bool has_address; /* else it is on the host's loopback */
	struct address address;
	uint16_t host_port; /* 0 for any that is free */
	uint16_t port;
};

struct network_policy {
	struct strings flags; /* all of the below, as words that options_parse() reads */
	struct rules allow, deny;
	struct push_rules pushes;
	struct pin *pins;
	size_t pin_count;
	struct secret_use *secrets;
	size_t secret_count;
	struct secret_source *sources;
	size_t source_count;
	struct strings ssh;              /* as typed; the plan finds out where each leads */
	struct strings any_credential;   /* hosts that take others than their secret */
	struct strings no_credential;    /* hosts that take none but a secret, if they have one */
	const struct agent_login *login; /* or NULL */
	bool is_logging_in;              /* only `hutch login` sets it */
	struct publication publications[NETWORK_PORTS_MAX];
	size_t publication_count;
	bool publishes_all; /* each port that starts to listen */
	uint16_t host_ports[NETWORK_PORTS_MAX];
	size_t host_port_count;
	bool signs; /* the ssh-agent is lent for commits, with or without a host */
	bool asks;
	uint64_t ask_timeout_ms;
	uint64_t min_package_age_ms; /* or 0 */
};

typedef int network_reader(struct pool *pool, struct network_policy *network, const char *value,
			   struct error *err);

network_reader network_read_allow, network_read_deny, network_read_pin, network_read_secret,
	network_read_source, network_read_any_credential, network_read_no_credential,
	network_read_login, network_read_push, network_read_publish, network_read_host_port,
	network_read_ask, network_read_ask_timeout;

/* After the last option: adds the rules that secrets imply, and checks the options together. */
int network_policy_finish(struct pool *pool, struct network_policy *network, struct error *err);

static inline bool network_lends_agent(const struct network_policy *network)
{
	return network->ssh.count > 0 || network->signs;
}

/* Whether connections to names and addresses go to a broker. */
static inline bool network_has_egress(const struct network_policy *network)
{
	return network->allow.count > 0 || network->asks || network_lends_agent(network);
}

/* Whether the command can open a connection to anything outside. */
static inline bool network_reaches_out(const struct network_policy *network)
{
	return network_has_egress(network) || network->host_port_count > 0;
}

static inline bool network_is_used(const struct network_policy *network)
{
	return network_reaches_out(network) || network->publication_count > 0 ||
	       network->publishes_all;
}

/* Whether TLS may have to be terminated for some host. */
bool network_reads_tls(const struct network_policy *network);

/* Whether the command may be let through to an IPv6 address that it names as such. */
bool network_has_ipv6(const struct network_policy *network);

/* Where it listens on the host. */
struct target_text publication_format(const struct publication *publication);

bool network_has_secret(const struct network_policy *network, const char *variable);

/* For api.HOST, if it has no secret: the variable of HOST's. Or NULL. */
const char *network_secret_for_api(const struct network_policy *network, const struct host *host);

/* Or NULL. */
const struct secret_source *network_find_source(const struct network_policy *network,
						const char *variable);

/* Whether a header can carry that value, and redaction can find it. */
int network_check_secret(const char *value, struct error *err);

static inline bool network_takes_any_credential(const struct network_policy *network,
						const struct host *host)
{
	return strings_have(&network->any_credential, host->name);
}

/* Whether an --allow holds the host to a method or a path, on any port. */
bool network_narrows(const struct network_policy *network, const struct host *host);
