/* The calling thread's capabilities. Each function returns a negative errno, and takes no heap. */
#pragma once

#include <errno.h>
#include <linux/capability.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CAPABILITY(number) (UINT64_C(1) << (number))

/* Makes these, which lie within the first 32, the only ones that it has. */
static inline int capabilities_set(uint64_t kept, uint64_t inheritable)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {
		{ (uint32_t)kept, (uint32_t)kept, (uint32_t)inheritable }
	};
	return syscall(SYS_capset, &header, sets) < 0 ? -errno : 0;
}

/* The same, and no exec can bring the others back. */
static inline int capabilities_keep(uint64_t kept, uint64_t inheritable)
{
	for (unsigned number = 0; prctl(PR_CAPBSET_READ, number, 0, 0, 0) >= 0; number++)
		if (!(kept & CAPABILITY(number)) && prctl(PR_CAPBSET_DROP, number, 0, 0, 0) < 0)
			return -errno;
	return capabilities_set(kept, inheritable);
}
