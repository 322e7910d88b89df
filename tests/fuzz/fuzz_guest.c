/* Plays the guest to an engine, which has one command. The first byte sets the scene. */
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "fuzz.h"
#include "tiers/guest/engine/engine.h"

#define ALLOWED_PORT 7000

/* The real ones signal every process, and connect to the loopback. */
void freezer_hold(struct freezer *freezer)
{
	freezer->is_holding = true;
}

void freezer_release(struct freezer *freezer)
{
	freezer->is_holding = false;
}

static int open_null(void)
{
	return open_trusted(AT_FDCWD, "/dev/null", O_RDWR);
}

void ports_connect(struct link *link, uint32_t id, uint16_t port)
{
	REQUIRE(port == ALLOWED_PORT && (id & LINK_STREAM_CONNECTION) &&
		(id & LINK_STREAM_FROM_GUEST));
	link_open(link, (struct link_stream){ id, open_null(), .reads = true, .writes = true });
}

static void start_job(struct engine *engine)
{
	struct init_message message = { TO_INIT_EXEC,
					.exec = { { open_null(), open_null(), open_null() },
						  open_null(),
						  fcntl(engine->channel_fd, F_DUPFD_CLOEXEC, 0),
						  1 } };
	jobs_start(engine, &message.exec);
	init_close_fds(&message);
}

static void check_text(const char *text)
{
	for (; *text; text++)
		REQUIRE(*text >= ' ' && *text <= '~');
}

static void check_status(int status)
{
	REQUIRE(WIFEXITED(status) || (WIFSIGNALED(status) && WTERMSIG(status) < NSIG));
}

/* The supervisor must hear of one start at most, and get nothing that could steer a terminal. */
static void check_news(const struct engine *engine, int fd, int *starts)
{
	int status;
	for (struct init_message news;
	     (status = init_receive(fd, SANDBOX_BOOTING | SANDBOX_RUNNING, &news)) == 0;
	     init_close_fds(&news)) {
		*starts += news.kind == FROM_INIT_STARTED;
		REQUIRE(*starts <= 1 + (int)engine->config.numbers[GUEST_IS_LASTING]);
		if (news.kind == FROM_INIT_FAILED) {
			check_text(news.failed.error.text);
			REQUIRE(news.failed.may_have_run ==
				*starts - (int)engine->config.numbers[GUEST_IS_LASTING]);
		}
		if (news.kind == FROM_INIT_EXITED)
			check_status(news.exited.wait_status);
		if (news.kind == FROM_INIT_IDLE)
			REQUIRE(engine->freezer.is_holding);
	}
	REQUIRE(status != -EPROTO);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int ends[2], starts = 0, status = 0;
	if (size == 0)
		return 0;
	signal(SIGPIPE, SIG_IGN);
	REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0);
	struct engine engine = { .channel_fd = ends[0], .is_ending = data[0] & 2 };
	engine.link = (struct link){ -1, -1, engine_on_frame, &engine };
	engine.config.numbers[GUEST_IS_LASTING] = data[0] & 1;
	strings_add(&engine.pool, &engine.config.lists[GUEST_HOST_PORTS],
		    pool_printf(&engine.pool, "%d", ALLOWED_PORT));
	start_job(&engine);

	struct error err;
	size_t step = (size_t)(data[0] >> 2) * 8 + 1;
	for (size_t at = 1; at < size && status == 0 && !engine.is_over; at += step) {
		status = link_receive(&engine.link, data + at, min_u64(step, size - at), &err);
		jobs_settle(&engine);
		check_news(&engine, ends[1], &starts);
		REQUIRE(engine.link.in.size < FRAME_HEAD_BYTES + FRAME_BYTES_MAX || status < 0);
		for (size_t i = 0; i < engine.link.count; i++)
			REQUIRE(engine.link.streams[i].held.size <= LINK_WINDOW_BYTES);
	}
	if (status < 0)
		check_text(err.text);
	check_status(engine.status);
	while (!LIST_EMPTY(&engine.jobs))
		job_free(&engine, LIST_FIRST(&engine.jobs));
	link_free(&engine.link);
	pool_free(&engine.pool);
	close(ends[0]);
	close(ends[1]);
	return 0;
}
