#include "front/serve/connections.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>

#include "base/clock.h"

#define KEEPALIVE_IDLE_SECONDS 60

struct connection {
	TAILQ_ENTRY(connection) link;
	int fd;
	uint64_t waits_since_ms; /* or 0 */
};

void connections_init(struct connections *all, unsigned most)
{
	*all = (struct connections){ PTHREAD_MUTEX_INITIALIZER, .most = most };
	TAILQ_INIT(&all->waiting);
}

static void set_waiting(struct connections *all, struct connection *one, bool waits)
{
	if (one->waits_since_ms > 0)
		TAILQ_REMOVE(&all->waiting, one, link);
	one->waits_since_ms = waits ? clock_now_ms() : 0;
	if (waits)
		TAILQ_INSERT_TAIL(&all->waiting, one, link);
}

/* Its thread sees the end, and cleans up. */
static void hang_up(struct connections *all, struct connection *one)
{
	shutdown(one->fd, SHUT_RDWR);
	set_waiting(all, one, false);
}

static struct connection *add(struct connections *all, int fd)
{
	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){ KEEPALIVE_IDLE_SECONDS }, sizeof(int));
	if (all->count >= all->most - all->most / 8 && TAILQ_FIRST(&all->waiting))
		hang_up(all, TAILQ_FIRST(&all->waiting));
	struct connection *one = calloc(1, sizeof(*one));
	if (!one) {
		shutdown(fd, SHUT_RDWR);
		return NULL;
	}
	one->fd = fd;
	set_waiting(all, one, true);
	all->count++;
	return one;
}

void connections_notify(void *context, struct MHD_Connection *connection, void **one,
			enum MHD_ConnectionNotificationCode event)
{
	struct connections *all = context;
	pthread_mutex_lock(&all->mutex);
	if (event == MHD_CONNECTION_NOTIFY_STARTED) {
		*one = add(all,
			   MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)
				   ->connect_fd);
	} else if (*one) {
		set_waiting(all, *one, false);
		all->count--;
		free(*one);
	}
	pthread_mutex_unlock(&all->mutex);
}

void connections_set_waiting(struct connections *all, struct MHD_Connection *connection, bool waits)
{
	struct connection *one =
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
			->socket_context;
	pthread_mutex_lock(&all->mutex);
	if (one)
		set_waiting(all, one, waits);
	pthread_mutex_unlock(&all->mutex);
}

void connections_check(struct connections *all)
{
	pthread_mutex_lock(&all->mutex);
	for (struct connection *one; (one = TAILQ_FIRST(&all->waiting)) &&
				     clock_now_ms() - one->waits_since_ms > CONNECTION_WAIT_MS;)
		hang_up(all, one);
	pthread_mutex_unlock(&all->mutex);
}

unsigned connections_count(struct connections *all)
{
	pthread_mutex_lock(&all->mutex);
	unsigned count = all->count;
	pthread_mutex_unlock(&all->mutex);
	return count;
}
