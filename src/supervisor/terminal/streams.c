#include "supervisor/terminal/streams.h"

#include <linux/magic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/signals.h"

#define BURST_US 100000
#define TIMEOUT_CHECK_MS 50
#define NULL_DEVICE makedev(1, 3)

static const char *const NAMES[] = { "input", "output", "error" };

/* A pipe has no name, so its mode matters only to those who hold it already. */
static void open_up_pipe(int fd, bool is_input)
{
	struct stat st;
	struct statfs fs;
	if (fstatfs(fd, &fs) == 0 && fs.f_type == PIPEFS_MAGIC && fstat(fd, &st) == 0)
		fchmod(fd, (st.st_mode & 0777) | (is_input ? 0444 : 0222));
}

static int add_relay(struct streams *streams, struct pool *pool, int fd, const struct stat *st,
		     struct error *err)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail(err, -errno, "relay standard %s", NAMES[fd]);

	bool is_input = fd == STDIN_FILENO;
	if (is_input)
		streams->input_start = lseek(fd, 0, SEEK_CUR);
	int ours = streams->our_ends[fd] = ends[is_input];
	streams->their_ends[fd] = ends[!is_input];
	fcntl(ours, F_SETFL, O_NONBLOCK);
	open_up_pipe(ours, is_input);
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	streams->own_fds[fd] =
		S_ISFIFO(st->st_mode) ? open_trusted(AT_FDCWD, path, O_WRONLY | O_NONBLOCK) : -1;
	streams->is_file[fd] = S_ISREG(st->st_mode);
	int output_fd = streams->own_fds[fd] < 0 ? fd : streams->own_fds[fd];
	streams->pumps[fd] = (struct pump){ .from = is_input ? fd : ours,
					    .to = is_input ? ours : output_fd,
					    .bytes = pool_alloc(pool, PUMP_BYTES) };
	return pool_check(pool, err);
}

/*
 * Returns false if the file has to be relayed. One that others have read a part of is, since that
 * part is not the command's. So is a kernel's file, whose size says nothing.
 */
static bool copy_input(struct streams *streams, const struct stat *st)
{
	if (st->st_size == 0 || (uint64_t)st->st_size > streams->copy_bytes_max ||
	    streams->relays_output || lseek(STDIN_FILENO, 0, SEEK_CUR) != 0)
		return false;
	AUTO_CLOSE int fd = memfd_create("stdin", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0 ||
	    sendfile(fd, STDIN_FILENO, &(off_t){ 0 }, (size_t)st->st_size) != st->st_size ||
	    fchmod(fd, 0444) < 0 ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
		return false;
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	streams->their_ends[STDIN_FILENO] = open_trusted(AT_FDCWD, path, O_RDONLY);
	return streams->is_input_copied = streams->their_ends[STDIN_FILENO] >= 0;
}

static bool needs_relay(const struct streams *streams, const struct identity *identity, int fd,
			const struct stat *st)
{
	if (streams->relays_output)
		return S_ISREG(st->st_mode) ||
		       (fd != STDIN_FILENO && !isatty(fd) && st->st_rdev != NULL_DEVICE);
	if (!S_ISREG(st->st_mode))
		return false;
	if (fd != STDIN_FILENO)
		return identity->by_root;
	bool could_change = st->st_uid == identity->host_uid || (st->st_mode & (S_IWGRP | S_IWOTH));
	return could_change || !(st->st_mode & S_IROTH);
}

void streams_init(struct streams *streams)
{
	*streams = (struct streams){ .our_ends = { -1, -1, -1 },
				     .their_ends = { -1, -1, -1 },
				     .own_fds = { -1, -1, -1 } };
	for (size_t i = 0; i < STREAMS_WAITS; i++)
		streams->pumps[i].from = -1;
}

int streams_open(struct streams *streams, struct pool *pool, const struct identity *identity,
		 struct session *session, struct error *err)
{

	struct stat files[3];
	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		struct stat *st = &files[fd];
		if (fstat(fd, st) < 0)
			return fail(err, -errno, "inspect standard %s", NAMES[fd]);
		if (S_ISDIR(st->st_mode))
			return refuse(
				err, "standard %s is a folder, which would lead out of the sandbox",
				NAMES[fd]);
		if (identity->by_root && S_ISFIFO(st->st_mode))
			open_up_pipe(fd, fd == STDIN_FILENO);
		if (!needs_relay(streams, identity, fd, st))
			continue;

		/* One pipe for both keeps their order. */
		bool follows_output = fd == STDERR_FILENO && st->st_ino == files[1].st_ino &&
				      st->st_dev == files[1].st_dev;
		bool is_copied = fd == STDIN_FILENO && copy_input(streams, st);
		if (!follows_output && !is_copied && add_relay(streams, pool, fd, st, err) < 0)
			return err->code;
		session->streams[fd] = streams->their_ends[follows_output ? STDOUT_FILENO : fd];
	}
	return 0;
}

void streams_close_theirs(struct streams *streams)
{
	for (size_t i = STDOUT_FILENO; i < STREAMS_WAITS; i++)
		close_fd(&streams->their_ends[i]);
}

void streams_waits(const struct streams *streams, struct pollfd waits[STREAMS_WAITS])
{
	for (size_t i = 0; i < STREAMS_WAITS; i++)
		waits[i] = streams->paid_until_us[i] > clock_now_us() + BURST_US
				   ? (struct pollfd){ .fd = -1 }
				   : pump_wait(&streams->pumps[i]);
}

/* Returns how much it read. A reader that has gone is no error: the command gets SIGPIPE. */
static size_t relay(struct streams *streams, size_t index)
{
	struct pump *pump = &streams->pumps[index];
	bool reads = pump_is_empty(pump);
	ssize_t size = reads ? pump_fill(pump) : 0;
	bool is_over = reads && size <= 0 && size != -EAGAIN;
	uint64_t bytes = size > 0 ? (uint64_t)size : 0, paid = streams->is_file[index] ? bytes : 0;
	if (index != STDIN_FILENO)
		output_tail_add(&streams->tail, pump->bytes, bytes);
	streams->file_bytes += index == STDIN_FILENO ? 0 : paid;
	if (streams->bytes_per_second > 0)
		streams->paid_until_us[index] =
			max_u64(streams->paid_until_us[index], clock_now_us()) +
			paid * 1000000 / streams->bytes_per_second;
	if (!pump_flush(pump)) {
		if (index != STDIN_FILENO && errno != EPIPE && errno != ECONNRESET)
			streams->write_error = -errno;
		is_over = true;
	}
	if (is_over) {
		pump->from = -1;
		close_fd(&streams->our_ends[index]);
	}
	return bytes;
}

void streams_relay(struct streams *streams, const struct pollfd waits[STREAMS_WAITS])
{
	for (size_t i = 0; i < STREAMS_WAITS; i++)
		if (waits[i].revents)
			relay(streams, i);
}

/* Waits for a slow reader, until someone loses patience. */
static bool is_given_up(const struct pump *pump)
{
	struct pollfd wait = pump_wait(pump);
	while (!pump_is_empty(pump) && poll(&wait, 1, TIMEOUT_CHECK_MS) == 0)
		if (signals_ask_to_end())
			return true;
	return false;
}

/* What comes after the bytes that wait now is not the command's. */
void streams_drain(struct streams *streams)
{
	for (size_t i = STDOUT_FILENO; i < STREAMS_WAITS; i++) {
		struct pump *pump = &streams->pumps[i];
		int left = 0;
		ioctl(pump->from, FIONREAD, &left);
		while (pump->from >= 0 && (left > 0 || !pump_is_empty(pump)) &&
		       !is_given_up(pump)) {
			bool reads = pump_is_empty(pump);
			size_t size = relay(streams, i);
			left = reads && size == 0 ? 0 : left - (int)size;
		}
	}
}

void streams_report(const struct streams *streams, struct result *result)
{
	if (!result->message && streams->write_error < 0)
		result_end(result, OUTCOME_ERROR, "cannot write the command's output: %s",
			   error_reason(streams->write_error));
}

void streams_close(struct streams *streams)
{
	/* Input that the command didn't read is left for whoever reads the file next. */
	const struct pump *input = &streams->pumps[STDIN_FILENO];
	int unread = 0;
	if (streams->is_input_copied) {
		off_t at = lseek(streams->their_ends[STDIN_FILENO], 0, SEEK_CUR);
		if (at > 0 && at < lseek(STDIN_FILENO, 0, SEEK_END))
			lseek(STDIN_FILENO, at, SEEK_SET);
	} else if (streams->their_ends[STDIN_FILENO] >= 0 &&
		   ioctl(streams->their_ends[STDIN_FILENO], FIONREAD, &unread) == 0) {
		/* The command can write to that pipe too, and so overstate the count. */
		off_t back = lseek(STDIN_FILENO, 0, SEEK_CUR) -
			     (off_t)(unread + input->size - input->at);
		lseek(STDIN_FILENO, back > streams->input_start ? back : streams->input_start,
		      SEEK_SET);
	}
	close_fd(&streams->their_ends[STDIN_FILENO]);
	streams_close_theirs(streams);
	for (size_t i = 0; i < STREAMS_WAITS; i++) {
		close_fd(&streams->our_ends[i]);
		close_fd(&streams->own_fds[i]);
	}
}
