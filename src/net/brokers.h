/* The supervisor's side of the brokers: one for connections that go out, and one for --publish. */
#pragma once

#include "net/broker_kind.h"
#include "net/published.h"
#include "plan/core/plan.h"
#include "result/result.h"

#define BROKERS_POLL_MS 50 /* while a question awaits its answer */

struct brokers;

struct brokers_options {
	struct network *network; /* the sandbox's, which is made before brokers_connect() */
	const char *name;        /* a lasting sandbox's; or NULL */
	int log_fd;              /* that one's, borrowed; or -1 */
	bool keeps_log;
};

/* For a run that began with no network: none is started yet. Returns NULL if the pool fails. */
struct brokers *brokers_new(struct pool *pool, const struct plan *plan,
			    const struct brokers_options *options);

/* These are the stages of a launch, in order. */

/* Starts the programs, which load while the plan is completed. Close it even on failure, unless it
 * is NULL. */
int brokers_start(struct brokers **out, struct plan *plan, const struct brokers_options *options,
		  struct error *err);

/* Gives the config, and adds the sandbox's certificate authority to the plan. */
int brokers_configure(struct brokers *brokers, struct plan *plan, struct error *err);

/* Hands over the listeners, and waits until each broker has confined itself. */
int brokers_connect(struct brokers *brokers, const struct listenings *inside, struct error *err);

/* Lets them serve, now that the sandbox stands. */
int brokers_go(struct brokers *brokers, int scratch_fd, struct error *err);

/* For --ssh. Takes over the socket that init has made. */
int brokers_lend_agent(struct brokers *brokers, int listener_fd, struct error *err);

/* What to wait on; or -1. */
int brokers_channel(const struct brokers *brokers, enum broker_kind kind);

/* Reads a message. Returns what to tell the user now, or NULL. A refusal `is_minor`. */
const char *brokers_receive(struct brokers *brokers, enum broker_kind kind, bool *is_minor);

/* The text of a question that waits, or NULL. A new one's is what brokers_receive() returned. */
const char *brokers_open_question(const struct brokers *brokers);

/* Pairs of an open question's ID and what it is about. `brokers` may be NULL, here and below. */
struct strings brokers_list_questions(const struct brokers *brokers, struct pool *pool);

/* What `hutch log` calls their log; NULL if they keep none. */
const char *brokers_log_name(const struct brokers *brokers);

/* Passes on the answers to --ask that have come, or are overdue. Returns whether any is still
 * awaited. */
bool brokers_collect_answers(struct brokers *brokers);

/* In a lasting sandbox: adds what was refused since the last time to the result. */
void brokers_report(struct brokers *brokers, struct result *result);

/* Refuses rules that a sandbox of this plan could not be made to enforce. */
int brokers_check(const struct plan *plan, const struct network_policy *network, struct error *err);

/* Whether the command has trusted their authority from its start. They may be NULL. */
bool brokers_read_tls(const struct brokers *brokers);

/* Makes the policy's rules and published ports the ones in force. */
int brokers_update(struct brokers *brokers, int users_fd, int scratch_fd, struct error *err);

/* For --publish auto. */
int brokers_publish(struct brokers *brokers, uint16_t port, const struct port_set *listening,
		    struct error *err);

const struct published *brokers_published(const struct brokers *brokers);

/* Adds a change of options to the audit log, if there is one. */
void brokers_log_update(const struct brokers *brokers, const char *change);

/* Tells them that the run is over. */
void brokers_dismiss(struct brokers *brokers);

/* Waits for them to deliver what is left, and adds their summary to the result. */
void brokers_finish(struct brokers *brokers, struct result *result);

void brokers_close(struct brokers *brokers);
