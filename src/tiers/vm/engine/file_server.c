#include "tiers/vm/engine/file_server.h"

#include <linux/capability.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/capabilities.h"
#include "base/fd.h"
#include "init/bpf.h"
#include "init/engine.h"
#include "init/sudo.h"

#define CACHED_S 60

/* It enters the view, and then gives both up. */
#define TO_START (1U << CAP_SYS_CHROOT | 1U << CAP_SETPCAP)

/* The guest's overlay opens files with O_NOATIME, which takes an owner's right. */
#define TO_SERVE_ROOT (1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER)

struct rights {
	bool has_sudo;
	bool serves_root;    /* which only the sandbox's root can read all of */
	bool must_seem_root; /* or it would neither enter the view nor drop its capabilities */
};

/*
 * virtiofsd would make each file under the id of the guest's user that asks. We let it think that
 * it does, so that all files are the sandbox's user's. The process tier's filter has checked the
 * architecture, and still keeps setuid bits out.
 */
static int filter_calls(const struct rights *rights)
{
	struct bpf program = { 0 };
	unsigned pretend = bpf_return(&program, SECCOMP_RET_ERRNO),
		 forbid = bpf_return(&program, SECCOMP_RET_ERRNO | EPERM),
		 next = bpf_return(&program, SECCOMP_RET_ALLOW);
	next = bpf_jump(&program, BPF_JEQ, SYS_setns, forbid, next);
	next = bpf_jump(&program, BPF_JEQ, SYS_mount, forbid, next);
	if (rights->must_seem_root)
		next = bpf_jump(&program, BPF_JEQ, SYS_geteuid, pretend, next);
	if (rights->has_sudo) {
		next = bpf_jump(&program, BPF_JEQ, SYS_fchownat, pretend, next);
		next = bpf_jump(&program, BPF_JEQ, SYS_fchown, pretend, next);
	}
	next = bpf_jump(&program, BPF_JEQ, SYS_setresuid, pretend, next);
	next = bpf_jump(&program, BPF_JEQ, SYS_setresgid, pretend, next);
	bpf_jump(&program, BPF_JEQ, SYS_setgroups, pretend, next);
	bpf_load(&program, offsetof(struct seccomp_data, nr));
	return bpf_install(bpf_finish(&program), 0);
}

static int keep_capabilities(uint32_t kept)
{
	int status = capabilities_keep(kept, kept);
	if (status < 0)
		return status;
	for (unsigned capability = 0; capability < 32; capability++)
		if ((kept >> capability & 1) &&
		    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0) < 0)
			return -errno;
	return 0;
}

static int confine(const void *argument, struct error *err)
{
	const struct rights *rights = argument;
	AUTO_CLOSE int fd =
		rights->serves_root ? open_trusted(AT_FDCWD, SUDO_NAMESPACE_PATH, O_RDONLY) : -1;
	if (rights->serves_root && setns(fd, CLONE_NEWUSER) < 0)
		return fail(err, fd < 0 ? fd : -errno, "enter root's namespace");
	if (!rights->serves_root && child_enter_namespace(geteuid(), getegid(), err) < 0)
		return err->code;
	int status = keep_capabilities(TO_START | (rights->serves_root ? TO_SERVE_ROOT : 0))
			     ?: filter_calls(rights);
	return status < 0 ? fail(err, status, "confine virtiofsd") : 0;
}

/* It wants a socket to accept from. Ours has its one connection before any guest runs. */
static int connect_pair(int *listener_fd)
{
	struct sockaddr_un name = { AF_UNIX };
	socklen_t size = sizeof(name);
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	*listener_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	return bind(*listener_fd, (void *)&name, sizeof(name.sun_family)) < 0 ||
			       listen(*listener_fd, 1) < 0 ||
			       getsockname(*listener_fd, (void *)&name, &size) < 0 ||
			       connect(fd, (void *)&name, size) < 0
		       ? -errno
		       : take_fd(&fd);
}

int file_server_identify(struct engine *engine, enum file_server *which, struct error *err)
{
	char answer[CHILDREN_LOG_BYTES];
	struct child trial = { "virtiofsd" };
	strings_add(&engine->pool, &trial.words, engine->config.paths[GUEST_FILE_SERVER]);
	strings_add(&engine->pool, &trial.words, "--version");
	if (pool_check(&engine->pool, err) < 0 ||
	    children_ask(&engine->children, &trial, answer, err) < 0)
		return err->code;
	*which = strstr(answer, "FUSE kernel interface") ? FILE_SERVER_C : FILE_SERVER_RUST;
	return 0;
}

static void add_c_options(struct pool *pool, struct child *child, bool is_cached)
{
	child_add_words(pool, child,
			"-o source=" ENGINE_VIEW ",sandbox=chroot,log_level=err,timeout=%d,%s",
			is_cached ? CACHED_S : 0,
			is_cached ? "cache=always" : "cache=auto,announce_submounts");
}

/* With --cache=auto, the guest would see a file's old size for a second after the host's edit. */
static void add_rust_options(struct pool *pool, struct child *child, bool is_cached)
{
	child_add_words(pool, child,
			"--shared-dir=" ENGINE_VIEW
			" --sandbox=chroot --log-level=error --inode-file-handles=never %s",
			is_cached ? "--cache=always --no-announce-submounts"
				  : "--cache=never --allow-mmap --announce-submounts");
}

int file_server_start(struct engine *engine, enum file_server which, enum guest_mount kind,
		      struct error *err)
{
	AUTO_CLOSE int listener_fd = -1, fd = connect_pair(&listener_fd);
	if (fd < 0)
		return fail(err, fd, "make a socket for virtiofsd");
	bool has_sudo = engine->config.numbers[GUEST_HAS_SUDO],
	     is_cached = kind == GUEST_MOUNT_CACHED;
	struct rights rights = { has_sudo, has_sudo && is_cached, which == FILE_SERVER_RUST };
	struct child child = { "virtiofsd", .confine = confine, .argument = &rights };
	strings_add(&engine->pool, &child.words, engine->config.paths[GUEST_FILE_SERVER]);
	child_add_words(
		&engine->pool, &child,
		"--fd=%d --rlimit-nofile=0 %smodcaps=-chown:-fsetid:-setuid:-setgid:-mknod:-setfcap%s",
		child_pass(&child, listener_fd), which == FILE_SERVER_C ? "-o " : "--",
		rights.serves_root ? "" : ":-dac_override:-fowner");
	if (which == FILE_SERVER_C)
		add_c_options(&engine->pool, &child, is_cached);
	else
		add_rust_options(&engine->pool, &child, is_cached);
	if (pool_check(&engine->pool, err) < 0 ||
	    children_start(&engine->children, &child, err) < 0)
		return err->code;
	return take_fd(&fd);
}
