/* The supervisor's side of the brokers: one for connections that go out, and one for --publish. */
#pragma once

#include "net/asking.h"
#include "net/namespace.h"
#include "plan/core/plan.h"
#include "result/result.h"

enum broker_kind {
	BROKER_OUTWARD,
	BROKER_INWARD,
	BROKER_KINDS
};

struct brokers {
	struct broker_process {
		int pidfd, channel_fd; /* -1 if there is none, or if it is gone */
		bool is_ready;
		bool was_lost; /* during the run */
	} all[BROKER_KINDS];
	struct listenings published;
	const char *publications; /* those that the inward broker serves, as text */
	struct network network;
	bool reads_tls;
	int log_fd;        /* a lasting sandbox's; borrowed. Else -1 */
	const char *store; /* the state folder, resolved; NULL if it can't be used */
	struct run_label label;
	struct asking asking;
};

void brokers_init(struct brokers *brokers);

/* These are the stages of a launch, in order. Each does nothing if the policy has no network. */

/* Starts the programs, which load while the plan is completed. */
int brokers_start(struct brokers *brokers, struct plan *plan, bool keeps_log, struct error *err);

/* Gives the config, and adds the sandbox's certificate authority to the plan. */
int brokers_configure(struct brokers *brokers, struct plan *plan, struct error *err);

/* Hands over the listeners, and waits until each broker has confined itself. */
int brokers_connect(struct brokers *brokers, const struct plan *plan,
		    const struct listenings *inside, struct error *err);

/* Lets them serve, now that the sandbox stands. */
void brokers_go(struct brokers *brokers, int scratch_fd);

/* Reads a message. Returns what to tell the user now, or NULL. A refusal `is_minor`. */
const char *brokers_hear(struct brokers *brokers, enum broker_kind kind, struct plan *plan,
			 bool *is_minor);

/* In a lasting sandbox: adds what was refused since the last time to the result. */
void brokers_report(struct brokers *brokers, struct plan *plan, struct result *result);

/* In a lasting sandbox: makes the plan's rules and published ports the ones in force. */
int brokers_update(struct brokers *brokers, struct plan *plan, int users_fd, int scratch_fd,
		   struct error *err);

/* Tells them that the run is over. */
void brokers_dismiss(struct brokers *brokers);

/* Waits for them to deliver what is left, and adds their summary to the result. */
void brokers_finish(struct brokers *brokers, struct result *result);

void brokers_close(struct brokers *brokers);
