/* What the sandbox's processes use, as /proc shows it from inside. */
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "front/envd/entry.h"
#include "front/envd/routes.h"

#define SAMPLE_MS 100
#define STAT_FIELD_TIMES 14 /* user, system, and the same for the children that were waited for */
#define STAT_FIELD_RSS 24

struct usage {
	uint64_t ticks, pages;
};

static struct usage add_up(void)
{
	struct usage usage = { 0 };
	AUTO_POOL struct pool pool = { 0 };
	struct strings names = { 0 };
	entry_list(&pool, "/proc", &names);
	for (size_t at = 0; at < names.count; at++) {
		AUTO_TEXT struct text stat = { 0 };
		if (strtol(names.items[at], NULL, 10) <= 0 ||
		    read_trusted(pool_printf(&pool, "/proc/%s/stat", names.items[at]), 4 * KIB,
				 &stat) < 0)
			continue;
		const char *text = text_string(&stat);
		for (int i = 0; i < 4; i++)
			usage.ticks +=
				strtoull(stat_field(text, STAT_FIELD_TIMES + i) ?: "", NULL, 10);
		usage.pages += strtoull(stat_field(text, STAT_FIELD_RSS) ?: "", NULL, 10);
	}
	return usage;
}

int metrics_sample(struct request *request, json_t *message, struct error *err)
{
	(void)message;
	struct statvfs disk;
	if (statvfs(request->user.home, &disk) < 0)
		return fail(err, -errno, "measure the disk");
	uint64_t before = add_up().ticks, before_ms = clock_now_ms();
	clock_sleep_ms(SAMPLE_MS);
	struct usage usage = add_up();
	double cores = (double)excess(usage.ticks, before) * 1000 / (double)sysconf(_SC_CLK_TCK) /
		       (double)(clock_now_ms() - before_ms);
	uint64_t memory = usage.pages * (uint64_t)sysconf(_SC_PAGESIZE);
	uint64_t total = disk.f_blocks * disk.f_frsize, free = disk.f_bfree * disk.f_frsize;
	request->answer =
		json_pack("{sf sI sI sI}", "cores_used", cores, "mem_used", (json_int_t)memory,
			  "disk_used", (json_int_t)(total - free), "disk_total", (json_int_t)total);
	return 0;
}
