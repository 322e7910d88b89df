#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#define FEW_ITEMS 32

struct call {
	void (*job)(void *context);
	void *context;
};

static void *run_call(void *argument)
{
	const struct call *call = argument;
	call->job(call->context);
	return NULL;
}

void parallel_run(void (*job)(void *context), void *context)
{
	struct call call = { job, context };
	pthread_t threads[PARALLEL_THREADS_MAX - 1];
	pthread_attr_t attributes;
	cpu_set_t others;
	int count = 0, own = sched_getcpu();
	if (own >= 0 && sched_getaffinity(0, sizeof(others), &others) == 0 &&
	    pthread_attr_init(&attributes) == 0) {
		/* The scheduler would often queue a new thread behind this one. */
		CPU_CLR(own, &others);
		pthread_attr_setaffinity_np(&attributes, sizeof(others), &others);
		while (count < CPU_COUNT(&others) && count < PARALLEL_THREADS_MAX - 1 &&
		       pthread_create(&threads[count], &attributes, run_call, &call) == 0)
			count++;
		pthread_attr_destroy(&attributes);
	}
	job(context);
	while (count > 0)
		pthread_join(threads[--count], NULL);
}

struct loop {
	void (*job)(void *context, size_t index);
	void *context;
	size_t count;
	atomic_size_t next;
};

static void run_loop(void *argument)
{
	struct loop *loop = argument;
	for (size_t index; (index = loop->next++) < loop->count;)
		loop->job(loop->context, index);
}

void parallel_for(size_t count, void (*job)(void *context, size_t index), void *context)
{
	struct loop loop = { job, context, count };
	if (count < FEW_ITEMS)
		run_loop(&loop);
	else
		parallel_run(run_loop, &loop);
}
