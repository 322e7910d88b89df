/* Facts of this machine. */
#pragma once

#include <stdint.h>
#include <sys/sysinfo.h>

static inline uint64_t host_ram_bytes(void)
{
	struct sysinfo info = { 0 };
	sysinfo(&info);
	return (uint64_t)info.totalram * info.mem_unit;
}
