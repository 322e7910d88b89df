#include "tiers/vm/state.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/program.h"
#include "base/signals.h"
#include "init/messages.h"
#include "tiers/vm/find.h"

#define BOOT_FORMAT "boot-1-"
#define BOOTS_MAX 4
#define CHECK_EVERY_MS 50

#define DISK_NAME "disk-1.ext4"
#define DISK_BYTES (UINT64_C(128) << 30) /* it is sparse */

/* After the host's next boot, its processor may be another, and the guest gets a new layout. */
static const char *name_origin(struct pool *pool, const struct guest_plan *guest)
{
	char boot[64] = "";
	read_small(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot, sizeof(boot));
	struct strings parts = { 0 };
	strings_add(pool, &parts, boot);
	for (size_t i = 0; i <= GUEST_PATH_COUNT; i++) {
		struct stat st = { 0 };
		stat(i < GUEST_PATH_COUNT ? guest->config.paths[i] : guest->engine_path, &st);
		strings_add(pool, &parts,
			    pool_printf(pool, "%ju %jd %" PRId64, (uintmax_t)st.st_ino,
					(intmax_t)st.st_size, clock_ns(st.st_ctim)));
	}
	return pool_printf(pool, BOOT_FORMAT "%s-", plan_digest(pool, &parts));
}

/* Makes room for one more. A sandbox needs its saved boot only as it starts. */
static void drop_boots(struct pool *pool, int folder_fd, const char *origin)
{
	AUTO_DIR struct dir dir;
	dir_open(&dir, folder_fd, ".");
	const char *oldest = NULL;
	int64_t oldest_ns = INT64_MAX;
	size_t count = 0;
	for (const char *name; (name = dir_next(&dir));) {
		struct stat st;
		if (!after_prefix(name, "boot-") || stat_exact(dir.fd, name, &st) < 0)
			continue;
		if (!after_prefix(name, origin)) {
			unlinkat(dir.fd, name, 0);
			continue;
		}
		count++;
		if (clock_ns(st.st_mtim) < oldest_ns) {
			oldest_ns = clock_ns(st.st_mtim);
			oldest = pool_string(pool, name);
		}
	}
	if (oldest && count >= BOOTS_MAX)
		unlinkat(dir.fd, oldest, 0);
}

/* The preparer has its own deadline, and its QEMU dies with it. */
static int prepare(const struct plan *plan, const struct guest_config *config, int saved_fd,
		   struct error *err)
{
	const struct guest_plan *guest = plan->tier.state;
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return fail(err, -errno, "start the engine");
	AUTO_CLOSE int channel_fd = ends[0];
	int pidfd = program_start(guest->engine_path,
				  (const char *[]){ path_name(guest->engine_path), NULL },
				  (const char *[]){ NULL }, ends[1]);
	close_fd(&ends[1]);
	if (pidfd < 0)
		return fail(err, pidfd, "run %s", guest->engine_path);
	int status = guest_send_config(channel_fd, config, saved_fd, -1, err);
	while (status == 0 && poll(&(struct pollfd){ channel_fd, POLLIN }, 1, CHECK_EVERY_MS) <= 0)
		status = signals_ask_to_end() ? fail(err, -ECANCELED, "prepare the VM") : 0;
	struct init_message answer;
	if (status == 0 && init_receive(channel_fd, SANDBOX_BOOTING, &answer) < 0)
		status = refuse(err, "the engine was killed");
	else if (status == 0 && answer.kind == FROM_INIT_FAILED)
		status = refuse(err, "%s", answer.failed.error.text);
	program_end(&pidfd);
	if (status == 0 || status == -ECANCELED)
		return status;
	if (plan->policy->emulates_vm)
		return error_prefix(err, "cannot boot a VM");
	error_prefix(err, "KVM does not work here");
	return error_advise(err, "--isolation gvisor needs none. " VM_EMULATION_ADVICE);
}

/* A file has a name only once it is whole. */
static int create_unlinked(const char *folder)
{
	int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	return fd < 0 ? -errno : fd;
}

static int give_name(struct pool *pool, int fd, const char *path)
{
	return linkat(AT_FDCWD, pool_printf(pool, "/proc/self/fd/%d", fd), AT_FDCWD, path,
		      AT_SYMLINK_FOLLOW) < 0
		       ? -errno
		       : 0;
}

int vm_open_boot(struct pool *pool, const struct plan *plan, const struct guest_config *config,
		 void (*notice)(const char *text), struct error *err)
{
	const uint64_t *numbers = config->numbers;
	const char *store;
	if (plan_find_store(pool, plan, &store, err) < 0)
		return err->code;
	const char *folder = path_join(pool, store, PLAN_MACHINES),
		   *origin = name_origin(pool, plan->tier.state);
	const char *path = pool_printf(pool, "%s/%s%s-%" PRIu64 "-%" PRIu64 "M", folder, origin,
				       numbers[GUEST_EMULATES] ? "tcg" : "kvm", numbers[GUEST_CPUS],
				       numbers[GUEST_RAM_BYTES] / MIB);
	AUTO_CLOSE int fd = open_regular(AT_FDCWD, path, O_RDONLY);
	if (fd != -ENOENT)
		return fd < 0 ? fail(err, fd, "open %s", path) : take_fd(&fd);

	AUTO_CLOSE int folder_fd =
		make_own_folder(folder) ?: open_exact(AT_FDCWD, folder, O_PATH | O_DIRECTORY);
	fd = folder_fd < 0 ? folder_fd : create_unlinked(folder);
	if (fd < 0)
		return fail(err, fd, "create a file in %s", folder);
	if (isatty(STDERR_FILENO))
		notice("booting a VM of this size for the first time; later ones start from that boot");
	drop_boots(pool, folder_fd, origin);
	int status = prepare(plan, config, fd, err);

	/* Rarely, an emulated kernel hangs as it boots. */
	if (status < 0 && status != -ECANCELED && plan->policy->emulates_vm &&
	    ftruncate(fd, 0) == 0)
		status = prepare(plan, config, fd, err);
	if (!plan->policy->emulates_vm && status == 0)
		unlinkat(folder_fd, VM_KVM_FAILED, 0);
	else if (!plan->policy->emulates_vm && status != -ECANCELED)
		mknodat(folder_fd, VM_KVM_FAILED, S_IFREG | 0600, 0);
	if (status < 0)
		return status;

	/* Other sandboxes will start from it, so this one gets no way to write it. */
	status = give_name(pool, fd, path);
	int own_fd = status < 0 && status != -EEXIST
			     ? status
			     : open_trusted(AT_FDCWD, pool_printf(pool, "/proc/self/fd/%d", fd),
					    O_RDONLY);
	return own_fd < 0 ? fail(err, own_fd, "create %s", path) : own_fd;
}

static int format(int fd, struct error *err)
{
	const char *words[] = { NULL,
				"-qF",
				"-t",
				"ext4",
				"-m",
				"0",
				"-J",
				"size=64",
				"-O",
				"^resize_inode,sparse_super2",
				"-E",
				"nodiscard,lazy_itable_init=1,lazy_journal_init=1",
				"/proc/self/fd/3",
				NULL };
	if (vm_find_disk_maker(&words[0], err) < 0)
		return err->code;
	int pidfd = ftruncate(fd, DISK_BYTES) < 0
			    ? -errno
			    : program_start(words[0], words, (const char *[]){ NULL }, fd);
	if (pidfd < 0)
		return fail(err, pidfd, "make the VM's disk");
	return program_wait(&pidfd)
		       ? 0
		       : refuse(err,
				"%s could not make the VM's disk. The state folder may be full",
				words[0]);
}

/* The host never reads what the guest has put on it. */
int vm_open_disk(struct pool *pool, const struct plan *plan, struct error *err)
{
	const char *path = path_join(pool, plan->root.upper, DISK_NAME);
	AUTO_CLOSE int fd = open_regular(AT_FDCWD, path, O_RDWR);
	if (fd != -ENOENT)
		return fd < 0 ? fail(err, fd, "open %s", path) : take_fd(&fd);
	if ((fd = create_unlinked(plan->root.upper)) >= 0 && format(fd, err) < 0)
		return err->code;
	int status = fd < 0 ? fd : give_name(pool, fd, path);
	return status < 0 ? fail(err, status, "create %s", path) : take_fd(&fd);
}
