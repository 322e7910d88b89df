/* What brokers.c and brokers_update.c share. Private to them. */
#pragma once

#include "net/asking.h"
#include "net/broker_kind.h"
#include "net/broker_messages.h"
#include "net/published.h"
#include "result/result.h"

struct broker_process {
	int pidfd, channel_fd; /* -1 if there is none, or if it is gone */
	bool is_ready;
	bool was_lost; /* during the run */
};

struct brokers {
	struct pool pool;
	const struct plan *plan;
	struct network *network;
	struct broker_process all[BROKER_KINDS];
	struct published published;
	bool reads_tls;
	bool is_dismissed; /* the run is over, so no question is put */
	int log_fd;        /* or -1 */
	const char *store; /* the state folder, resolved; NULL if it can't be used */
	struct run_label label;
	struct asking asking;
	int ssh_pidfd;               /* see ssh/connector.h */
	int source_pidfd, source_fd; /* see source.h; the channel is ours until the broker has it */
};

int brokers_start_one(struct brokers *brokers, enum broker_kind kind, struct error *err);

int brokers_open_store(struct brokers *brokers, struct plan *draft, struct error *err);

/* A failure to send shows here, with the broker's own reason if it gave one. */
int broker_await_ready(struct broker_process *process, struct error *err);

/* Comes before that. Without an authority, the certificate is "". */
int brokers_await_authority(const struct brokers *brokers, struct broker_message *reply,
			    struct error *err);

/* The outward broker gets the rules as they are now. `log_fd` is borrowed. */
int brokers_send_config(struct brokers *brokers, enum broker_kind kind, struct broker_config config,
			int log_fd, struct error *err);

/* `draft` may be NULL. */
int brokers_open_log(struct brokers *brokers, struct plan *draft, struct error *err);

int broker_hand_over(struct broker_process *process, const struct listenings *listenings,
		     struct error *err);

int brokers_connect_inward(struct brokers *brokers, struct error *err);

/* In place, since the bundle is mounted over the system's too. */
int brokers_write_to_guide(void *scratch_fd, const char *path, const struct text *content);

bool brokers_are_deferred(const struct brokers *brokers);

void brokers_let_serve(struct brokers *brokers, int scratch_fd);

void broker_end(struct broker_process *process);

void brokers_lose(struct brokers *brokers, enum broker_kind kind);

/* Waits for the message that ends a phase. A question that comes meanwhile must be put. */
bool brokers_await_reply(struct brokers *brokers, enum broker_kind kind, enum broker_phase phase,
			 struct broker_message *message, struct result *result);
