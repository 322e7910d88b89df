#include "changes/libgit2/confine.h"

#include <git2/sys/odb_backend.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/dir.h"
#include "init/bpf.h"
#include "init/landlock.h"
#include "init/landlock_kernel.h"
#include "init/privileges.h"

#if defined(__x86_64__)
#define NATIVE_ARCH AUDIT_ARCH_X86_64
#else
#define NATIVE_ARCH AUDIT_ARCH_AARCH64
#endif

/* A small pack can unfold to any size. */
#define READER_MEMORY_BYTES (1024 * MIB)

/* A sanitizer needs the last. */
static const uint32_t TO_COMPUTE[] = {
	SYS_read,         SYS_write,      SYS_close,       SYS_brk,   SYS_mmap,
	SYS_munmap,       SYS_mremap,     SYS_madvise,     SYS_futex, SYS_clock_gettime,
	SYS_gettimeofday, SYS_exit_group, SYS_sigaltstack,
};

static const uint32_t TO_READ_FILES[] = {
	SYS_fstat,  SYS_newfstatat, SYS_faccessat, SYS_getdents64, SYS_lseek, SYS_pread64,
#if defined(__x86_64__)
	SYS_access, SYS_stat,       SYS_lstat,
#endif
};

static int filter_syscalls(bool reads_files)
{
	struct bpf program = { 0 };
	unsigned allow = bpf_return(&program, SECCOMP_RET_ALLOW);
	unsigned forbid = bpf_return(&program, SECCOMP_RET_ERRNO | EPERM);
	unsigned next = forbid;
	if (reads_files) {
		unsigned by_flags =
			bpf_if_any_bit(&program, 2, O_ACCMODE | O_CREAT | O_TRUNC, forbid, allow);
		next = bpf_jump(&program, BPF_JEQ, SYS_openat, by_flags, next);
		for (size_t i = 0; i < COUNT_OF(TO_READ_FILES); i++)
			next = bpf_jump(&program, BPF_JEQ, TO_READ_FILES[i], allow, next);
	}
	for (size_t i = 0; i < COUNT_OF(TO_COMPUTE); i++)
		next = bpf_jump(&program, BPF_JEQ, TO_COMPUTE[i], allow, next);
	unsigned native = bpf_load(&program, offsetof(struct seccomp_data, nr));
	bpf_jump(&program, BPF_JEQ, NATIVE_ARCH, native, forbid);
	bpf_load(&program, offsetof(struct seccomp_data, arch));
	return bpf_install(bpf_finish(&program), 0);
}

static bool holds_objects(const char *name)
{
	return same(name, "pack") || (strlen(name) == 2 && strspn(name, "0123456789abcdef") == 2);
}

/* No link is followed, so none that a sandbox has planted can bring another folder in. */
static int allow_objects(const struct ruleset *ruleset, const char *folder)
{
	AUTO_DIR struct dir dir;
	int status = 0;
	dir_open(&dir, AT_FDCWD, folder);
	for (const char *name; status == 0 && (name = dir_next(&dir));) {
		AUTO_CLOSE int fd =
			holds_objects(name) ? open_exact(dir.fd, name, O_PATH | O_DIRECTORY) : -1;
		if (fd >= 0)
			status = landlock_allow(ruleset, fd, FS_READ_FILE | FS_READ_DIR);
	}
	return status;
}

static int restrict_files(const struct strings *folders, struct error *err)
{
	int abi = landlock_abi();
	if (abi <= 0)
		return abi < 0 ? fail(err, abi, "ask the kernel about Landlock") : 0;
	struct ruleset ruleset = landlock_ruleset_new(abi, 0);
	int status = ruleset.fd < 0 ? ruleset.fd : 0;
	for (size_t i = 0; status == 0 && i < folders->count; i++)
		status = allow_objects(&ruleset, folders->items[i]);
	return landlock_enforce(&ruleset, status, err);
}

int confine(const struct strings *folders, struct error *err)
{
	bool reads_files = folders->count > 0;

	/* Root may be reading another user's project. The filter forbids taking more back. */
	int status = privileges_act_with(reads_files ? 1U << CAP_DAC_READ_SEARCH : 0);

	/* A sanitizer's shadow memory would count against the limit. */
	if (status == 0 && reads_files && !IS_SANITIZED)
		status = privileges_lower_limit(RLIMIT_DATA, READER_MEMORY_BYTES);
	if (status < 0)
		return fail(err, status, "give up privileges");
	if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 ||
	    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return fail(err, -errno, "set no_new_privs");
	if (restrict_files(folders, err) < 0)
		return err->code;
	status = filter_syscalls(reads_files);
	return status < 0 ? fail(err, status, "load the seccomp filter") : 0;
}

void confine_add_objects(git_odb *odb, const char *folder)
{
	git_odb_backend *backend;
	if (git_odb_backend_loose(&backend, folder, -1, 0, 0, 0) == 0)
		git_odb_add_backend(odb, backend, 1);
	if (git_odb_backend_pack(&backend, folder) == 0)
		git_odb_add_backend(odb, backend, 2);
}
