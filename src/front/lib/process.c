/* A started process's pipes, and its end. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/program.h"
#include "base/signals.h"
#include "front/lib/lib.h"

#define DEFAULT_OUTPUT_BYTES MIB
#define RECORD_BYTES_MAX (16 * MIB)
#define READ_BYTES (16 * KIB)
#define ENDED PIPE_COUNT /* in place of a slot, for the pidfd */

static int watch(const hutch_process *process, int fd, int slot)
{
	struct epoll_event event = { slot == STDIN_FILENO ? EPOLLOUT : EPOLLIN, { .fd = slot } };
	return fd >= 0 && epoll_ctl(process->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

/* A copy in a child that the caller has forked would keep it in the set. */
static int release(hutch_process *process, int slot)
{
	epoll_ctl(process->epoll_fd, EPOLL_CTL_DEL, process->fds[slot], NULL);
	if (slot == STDIN_FILENO) {
		close_fd(&process->spare_input_fd);
		text_free(&process->input);
	}
	return take_fd(&process->fds[slot]);
}

static void close_pipe(hutch_process *process, int slot)
{
	close_fd(&(int){ release(process, slot) });
}

/* It is readable once the process has ended. */
static int end_fd(const hutch_process *process)
{
	return process->job_fd >= 0 ? process->job_fd : process->pidfd;
}

int lib_start_by(lib_starter *start, const void *context, const struct strings *words,
		 bool has_record, hutch_process **out)
{
	hutch_process *process = malloc(sizeof(*process));
	if (!process)
		return -ENOMEM;
	*process = (hutch_process){
		.pidfd = -1,
		.job_fd = -1,
		.epoll_fd = epoll_create1(EPOLL_CLOEXEC),
		.fds = { -1, -1, -1, -1, -1 },
		.spare_input_fd = -1,
		.taken_fds = { -1, -1, -1 },
		.captures = { { 0 },
			      { DEFAULT_OUTPUT_BYTES },
			      { DEFAULT_OUTPUT_BYTES },
			      { RECORD_BYTES_MAX } },
		.has_record = has_record,
		.wait_status = -1,
	};
	int status = process->epoll_fd < 0 ? -errno : start(process, words, context);
	for (int slot = 0; status == 0 && slot < PIPE_LIFELINE; slot++)
		status = watch(process, process->fds[slot], slot);
	if (status == 0)
		status = watch(process, end_fd(process), ENDED);
	if (status < 0)
		hutch_free(process);
	*out = status < 0 ? NULL : process;
	return status;
}

static int reopen(int fd, int flags)
{
	char path[48];
	snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", fd);
	return open_trusted(AT_FDCWD, path, flags);
}

int hutch_take_stream(hutch_process *process, int stream)
{
	if (stream < 0 || stream > STDERR_FILENO || process->has_waited ||
	    process->fds[stream] < 0 || (stream == STDIN_FILENO && process->input.size > 0))
		return -EINVAL;
	if (stream != STDIN_FILENO)
		process->taken_fds[stream] = reopen(process->fds[stream], O_PATH);
	return release(process, stream);
}

int hutch_feed(hutch_process *process, const void *bytes, size_t size)
{
	if (process->has_waited || process->fds[STDIN_FILENO] < 0)
		return -EINVAL;
	if (size > 0)
		text_add(&process->input, bytes, size);
	return process->input.failed ? -ENOMEM : 0;
}

int hutch_limit_output(hutch_process *process, size_t bytes)
{
	if (process->has_waited)
		return -EINVAL;
	process->captures[STDOUT_FILENO].bytes_max = bytes;
	process->captures[STDERR_FILENO].bytes_max = bytes;
	return 0;
}

int hutch_fd(const hutch_process *process)
{
	return process->epoll_fd;
}

static void feed(hutch_process *process)
{
	int fd = process->fds[STDIN_FILENO];
	size_t left = process->input.size - process->input_at;
	ssize_t size = left > 0 && fcntl(fd, F_SETFL, O_NONBLOCK) == 0
			       ? write(fd, process->input.data + process->input_at, left)
			       : 0;
	process->input_at += size > 0 ? (size_t)size : 0;
	if (process->input_at == process->input.size)
		close_pipe(process, STDIN_FILENO);
}

/* Only for a pipe that is ready. Returns how much it had. */
static size_t gather(hutch_process *process, int slot)
{
	char bytes[READ_BYTES];
	ssize_t size = read(process->fds[slot], bytes, sizeof(bytes));
	if (size > 0)
		capture_add(&process->captures[slot], bytes, (size_t)size);
	else if (size == 0 || errno != EINTR)
		close_pipe(process, slot);
	return size > 0 ? (size_t)size : 0;
}

/* All that it wrote is in the pipes by now. Their ends may never come, if the caller has forked. */
static void conclude(hutch_process *process)
{
	siginfo_t info = { 0 };
	uint8_t code;
	if (process->job_fd >= 0)
		process->wait_status = recv(process->job_fd, &code, 1, MSG_PEEK | MSG_DONTWAIT) == 1
					       ? W_EXITCODE(code, 0)
					       : SIGKILL;
	else if (syscall(SYS_waitid, WAIT_FOR_PIDFD, process->pidfd, &info, WEXITED | WNOHANG,
			 NULL) == 0)
		process->wait_status =
			info.si_code == CLD_EXITED ? W_EXITCODE(info.si_status, 0) : info.si_status;
	for (int slot = 0; slot < PIPE_LIFELINE; slot++) {
		int unread = 0;
		if (slot != STDIN_FILENO)
			ioctl(process->fds[slot], FIONREAD, &unread);
		while (unread > 0 && process->fds[slot] >= 0)
			unread -= (int)gather(process, slot);
		close_pipe(process, slot);
	}
	process->has_ended = true;
}

static int turn(hutch_process *process, int wait_ms)
{
	struct epoll_event events[PIPE_COUNT];
	int count = epoll_wait(process->epoll_fd, events, COUNT_OF(events), wait_ms);
	if (count < 0)
		return errno == EINTR ? 0 : -errno;
	for (int i = 0; i < count && !process->has_ended; i++) {
		int slot = events[i].data.fd;
		if (slot == ENDED)
			conclude(process);
		else if (slot == STDIN_FILENO)
			feed(process);
		else
			gather(process, slot);
	}
	return 0;
}

int hutch_wait(hutch_process *process, int timeout_ms)
{
	uint64_t end_ms = clock_now_ms() + (uint64_t)timeout_ms;
	process->has_waited = true;
	if (end_fd(process) < 0 && !process->has_ended)
		conclude(process);
	while (!process->has_ended) {
		int wait_ms = timeout_ms < 0 ? -1 : (int)excess(end_ms, clock_now_ms());
		int status = turn(process, wait_ms);
		if (status < 0 || (wait_ms == 0 && !process->has_ended))
			return status ?: -EAGAIN;
	}
	return 0;
}

int hutch_cancel(hutch_process *process)
{
	process->is_cancelled = true;
	if (process->job_fd >= 0)
		return shutdown(process->job_fd, SHUT_WR) < 0 ? -errno : 0;
	if (process->pidfd < 0)
		return 0;
	if (syscall(SYS_pidfd_send_signal, process->pidfd, SIGNAL_CANCEL, NULL, 0) < 0 &&
	    errno != ESRCH)
		return -errno;
	return 0;
}

/* hutch can't end while it has something to write to a full pipe that the caller holds. */
static void drain_taken(hutch_process *process)
{
	bool has_taken = false;
	for (int slot = STDOUT_FILENO; slot <= STDERR_FILENO; slot++) {
		if (process->taken_fds[slot] < 0)
			continue;
		process->fds[slot] = reopen(process->taken_fds[slot], O_RDONLY | O_NONBLOCK);
		has_taken |= watch(process, process->fds[slot], slot) == 0;
	}
	if (has_taken)
		hutch_wait(process, -1);
}

void hutch_free(hutch_process *process)
{
	if (!process)
		return;
	if (!process->has_ended) {
		hutch_cancel(process);
		drain_taken(process);
	}
	for (size_t i = 0; i < COUNT_OF(process->taken_fds); i++)
		close_fd(&process->taken_fds[i]);
	for (int slot = 0; slot < PIPE_COUNT; slot++)
		close_pipe(process, slot);
	program_wait(&process->pidfd);
	while (process->job_fd >= 0 &&
	       poll(&(struct pollfd){ process->job_fd, POLLIN }, 1, -1) < 0 && errno == EINTR)
		continue;
	close_fd(&process->job_fd);
	close_fd(&process->epoll_fd);
	for (size_t i = 0; i < COUNT_OF(process->captures); i++)
		text_free(&process->captures[i].kept);
	pool_free(&process->pool);
	free(process);
}
