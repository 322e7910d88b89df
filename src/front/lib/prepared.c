/* The caller's side of a prepared sandbox. front/cli/prepared.c is the other. */
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/lists.h"
#include "base/program.h"
#include "front/lib/queue.h"

#define WORD_PAGES_MAX 32 /* the kernel's MAX_ARG_STRLEN */

/* Some twenty jobs. All of a user's programs together may have only so many descriptors in flight.
 */
#define QUEUE_BYTES 8192

struct hutch_prepared {
	struct pool pool;
	struct strings words; /* the policy's */
	int queue_fd, pidfd;
};

static void add_words(struct pool *pool, struct strings *words, const struct strings *more)
{
	for (size_t i = 0; i < more->count; i++)
		strings_add(pool, words, more->items[i]);
}

static int start_server(hutch_prepared *prepared, unsigned spares)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings words = { 0 };
	strings_add(&pool, &words, "hutch");
	strings_add(&pool, &words, QUEUE_FLAG);
	strings_add(&pool, &words, pool_printf(&pool, "%u", spares));
	strings_add(&pool, &words, PIPE_RECORD_OPTION);
	add_words(&pool, &words, &prepared->words);
	strings_add(&pool, &words, "--");
	if (pool.failed || prepared->pool.failed)
		return -ENOMEM;

	AUTO_CLOSE int null_fd = open_trusted(AT_FDCWD, "/dev/null", O_RDWR), far_fd = -1;
	int status = null_fd < 0 ? null_fd : lib_move_up(&null_fd);
	if (status == 0)
		status = lib_open_sockets(&prepared->queue_fd, &far_fd);
	setsockopt(prepared->queue_fd, SOL_SOCKET, SO_SNDBUF, &(int){ QUEUE_BYTES }, sizeof(int));
	const int theirs[PIPE_COUNT] = { null_fd, null_fd, null_fd, null_fd, [QUEUE_FD] = far_fd };
	pid_t pid = 0;
	if (status == 0)
		status = lib_start_program(&words, theirs, &pid);
	close_fd(&null_fd);
	if (status == 0 && (prepared->pidfd = (int)syscall(SYS_pidfd_open, pid, 0)) < 0)
		return -errno;
	return status;
}

int hutch_prepare(const hutch_policy *policy, unsigned spares, hutch_prepared **out)
{
	*out = NULL;
	if (hutch_policy_error(policy))
		return policy->error.code;
	if (spares == 0 || spares > QUEUE_SPARES_MAX)
		return -EINVAL;
	hutch_prepared *prepared = malloc(sizeof(*prepared));
	if (!prepared)
		return -ENOMEM;
	*prepared = (hutch_prepared){ .queue_fd = -1, .pidfd = -1 };
	for (size_t i = 0; policy && i < policy->words.count; i++)
		strings_add(&prepared->pool, &prepared->words,
			    pool_string(&prepared->pool, policy->words.items[i]));
	int status = start_server(prepared, spares);
	if (status < 0)
		hutch_prepared_free(prepared);
	*out = status < 0 ? NULL : prepared;
	return status;
}

/* What hutch_run() could not pass to a program is refused here too. */
static bool is_too_long(const struct strings *words)
{
	size_t total = 0, most = WORD_PAGES_MAX * (size_t)sysconf(_SC_PAGESIZE);
	for (size_t i = 0; i < words->count; i++) {
		size_t size = strlen(words->items[i]) + 1;
		if (size > most)
			return true;
		total += size + sizeof(char *);
	}
	return total > most && total > (size_t)sysconf(_SC_ARG_MAX);
}

static int send_job(hutch_process *process, const struct strings *words, const void *context)
{
	const hutch_prepared *prepared = context;
	if (is_too_long(words))
		return -E2BIG;
	struct job_message job = { { -1, -1, -1, -1, -1 }, lists_write(words, 1) };
	int status = job.words_fd < 0 ? job.words_fd
				      : lib_open_pipes(process->fds, job.fds, PIPE_LIFELINE);
	if (status == 0)
		status = lib_open_sockets(&process->job_fd, &job.fds[PIPE_LIFELINE])
				 ?: queue_send(prepared->queue_fd, job);
	process->spare_input_fd = take_fd(&job.fds[STDIN_FILENO]);
	for (int slot = 0; slot < PIPE_COUNT; slot++)
		close_fd(&job.fds[slot]);
	close_fd(&job.words_fd);
	return status;
}

int lib_run_prepared(const hutch_prepared *prepared, const struct strings *options,
		     const char *const *argv, hutch_process **process)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings words = { 0 };
	strings_add(&pool, &words, PIPE_RECORD_OPTION);
	add_words(&pool, &words, options);
	strings_add(&pool, &words, "--");
	for (; *argv; argv++)
		strings_add(&pool, &words, *argv);
	return pool.failed ? -ENOMEM : lib_start_by(send_job, prepared, &words, true, process);
}

int hutch_run_prepared(const hutch_prepared *prepared, const hutch_policy *more,
		       const char *const argv[], hutch_process **process)
{
	*process = NULL;
	if (!prepared || !argv)
		return -EINVAL;
	if (hutch_policy_error(more))
		return more->error.code;
	AUTO_POOL struct pool pool = { 0 };
	struct strings options = { 0 };
	add_words(&pool, &options, &prepared->words);
	if (more)
		add_words(&pool, &options, &more->words);
	return pool.failed ? -ENOMEM : lib_run_prepared(prepared, &options, argv, process);
}

void hutch_prepared_free(hutch_prepared *prepared)
{
	if (!prepared)
		return;

	/* A child that the caller has forked may hold a copy. */
	shutdown(prepared->queue_fd, SHUT_RDWR);
	close_fd(&prepared->queue_fd);
	program_wait(&prepared->pidfd);
	pool_free(&prepared->pool);
	free(prepared);
}
