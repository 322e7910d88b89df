#pragma once

#include <stdint.h>
#include <sys/resource.h>
#include <time.h>

/* Goes on counting while the machine sleeps, as a wall-clock limit should. */
static inline uint64_t clock_now_us(void)
{
	struct timespec now;
	clock_gettime(CLOCK_BOOTTIME, &now);
	return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

static inline uint64_t clock_now_ms(void)
{
	return clock_now_us() / 1000;
}

static inline int64_t clock_ns(struct timespec time)
{
	return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static inline int64_t clock_real_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	return clock_ns(now);
}

/* A file that changes from now on gets this ctime, or a later one. */
static inline int64_t clock_coarse_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	return clock_ns(now);
}

static inline void clock_sleep_ms(unsigned ms)
{
	struct timespec span = { .tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000L };
	nanosleep(&span, NULL);
}

static inline uint64_t clock_cpu_ms(const struct rusage *usage)
{
	return (uint64_t)((usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000 +
			  (usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) / 1000);
}
