/* Keeps clients that connect and then dawdle from using up the server. */
#pragma once

#include <microhttpd.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/queue.h>

#define CONNECTIONS_MAX 4096

/* From the connection, or the end of a response, until a request has been admitted. It is no
 * round number, since a client that polls at this very interval would race with the closing. */
#define CONNECTION_WAIT_MS 33000

struct connections {
	pthread_mutex_t mutex;
	TAILQ_HEAD(, connection) waiting; /* the longest first */
	unsigned count, most;
};

void connections_init(struct connections *all, unsigned most);

/* For MHD_OPTION_NOTIFY_CONNECTION. Near the limit, a new one replaces the one that has waited
 * longest. */
void connections_notify(void *all, struct MHD_Connection *connection, void **context,
			enum MHD_ConnectionNotificationCode event);

void connections_set_waiting(struct connections *all, struct MHD_Connection *connection,
			     bool waits);

/* Closes those that have waited too long. */
void connections_check(struct connections *all);

unsigned connections_count(struct connections *all);
