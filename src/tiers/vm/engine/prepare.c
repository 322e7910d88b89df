#include "tiers/vm/engine/prepare.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "tiers/vm/engine/qemu.h"
#include "tiers/vm/modules.h"

#define KVM_TIMEOUT_S 15
#define EMULATION_TIMEOUT_S 60
#define FILE_BYTES_MAX (64 * MIB)
#define PAGE_BYTES 4096
#define TSC_SAMPLE_MS 50

#define KERNEL_OPTIONS                                                                             \
	"console=ttyS0 loglevel=2 panic=-1 oops=panic nowatchdog pcie_ports=compat pci=lastbus=1 " \
	"sysctl.vm.overcommit_memory=1" /* so that --memory ends a command as on other tiers */

/* One that modules.dep lacks is taken to be built in. */
static const char *const MODULES[] = {
	"virtio_pci", "virtio_console", "virtiofs", "virtio_net",
	"virtio_blk", "overlay",        "ext4",     "crc32c_generic"
};

static void pad(struct text *archive)
{
	text_add(archive, "\0\0\0", -archive->size % 4);
}

/* The "newc" form of cpio. */
static void add_member(struct text *archive, const char *name, const struct text *content)
{
	text_printf(archive, "070701%08x%08x%016x%08x%08x%08zx%032x%08zx%08x%s%c", 0,
		    S_IFREG | 0755, 0, 1, 0, content->size, 0, strlen(name) + 1, 0, name, '\0');
	pad(archive);
	text_add(archive, text_string(content), content->size);
	pad(archive);
}

static int add_file(struct text *archive, const char *name, const char *path, struct error *err)
{
	AUTO_TEXT struct text content = { 0 };
	int status = read_trusted(path, FILE_BYTES_MAX, &content);
	add_member(archive, name, &content);
	return status < 0 ? fail(err, status, "read %s", path) : 0;
}

/* Returns a memory file that holds the agent, and the modules under their places in the order. */
static int make_initramfs(struct engine *engine, struct error *err)
{
	struct pool *pool = &engine->pool;
	const char *folder = engine->config.paths[GUEST_MODULES];
	AUTO_TEXT struct text list = { 0 }, archive = { 0 };
	struct strings files = { 0 };
	read_trusted(path_join(pool, folder, "modules.dep"), MODULES_LIST_BYTES_MAX, &list);
	for (size_t i = 0; i < COUNT_OF(MODULES); i++)
		modules_find(pool, text_string(&list), MODULES[i], &files);
	int status = add_file(&archive, "init", engine->config.paths[GUEST_AGENT], err);
	for (size_t i = 0; status == 0 && i < files.count; i++)
		status = add_file(&archive, pool_printf(pool, "module.%zu", i),
				  path_join(pool, folder, files.items[i]), err);
	if (status < 0)
		return status;
	add_member(&archive, "TRAILER!!!", &(struct text){ 0 });
	AUTO_CLOSE int fd = memfd_create("initramfs", MFD_CLOEXEC);
	status = fd < 0 ? -errno : 0;
	if (status == 0)
		status = archive.failed ? -ENOMEM : write_all(fd, archive.data, archive.size);
	return status < 0 ? fail(err, status, "make the guest's initramfs") : take_fd(&fd);
}

/* An emulated counter runs at the host's rate, which the guest would be slow to find out. */
static uint64_t counter_khz(void)
{
#if defined(__x86_64__)
	uint64_t start_us = clock_now_us(), start = __builtin_ia32_rdtsc();
	clock_sleep_ms(TSC_SAMPLE_MS);
	return (__builtin_ia32_rdtsc() - start) * 1000 / (clock_now_us() - start_us);
#else
	return 0;
#endif
}

static int hear_boot(void *context, const struct frame *frame, struct error *err)
{
	struct engine *engine = context;
	engine->is_over = frame->kind == FRAME_WAITING;
	return engine->is_over ? 0 : engine_on_frame(engine, frame, err);
}

static int wait_for_boot(struct engine *engine, struct error *err)
{
	unsigned timeout_s =
		engine->config.numbers[GUEST_EMULATES] ? EMULATION_TIMEOUT_S : KVM_TIMEOUT_S;
	engine->link.on_frame = hear_boot;
	for (uint64_t end_ms = clock_now_ms() + timeout_s * UINT64_C(1000); !engine->is_over;) {
		struct pollfd waits[] = { { engine->channel_fd, POLLIN },
					  { engine->children.log_ends[0], POLLIN } };
		if (link_turn(&engine->link, waits, COUNT_OF(waits), ENGINE_TICK_MS, err) < 0)
			return children_check(&engine->children, ENGINE_TICK_MS, err) ?: err->code;
		children_read_log(&engine->children);
		if (waits[0].revents)
			return fail(err, -ECANCELED, "prepare the VM");
		if (clock_now_ms() > end_ms) {
			refuse(err, "the guest did not boot within %u seconds", timeout_s);
			return children_explain(&engine->children, err);
		}
	}
	return 0;
}

/* Pages of zeros stay holes, since each page that is loaded costs time at every start. */
static int save_memory(int memory_fd, int saved_fd)
{
	static const char ZEROS[PAGE_BYTES];
	char page[PAGE_BYTES];
	for (off_t at = 0; (at = lseek(memory_fd, at, SEEK_DATA)) >= 0; at += PAGE_BYTES) {
		errno = ENOSPC;
		if (pread(memory_fd, page, sizeof(page), at) != sizeof(page) ||
		    (memcmp(page, ZEROS, sizeof(page)) != 0 &&
		     pwrite(saved_fd, page, sizeof(page), at) != sizeof(page)))
			return -errno;
	}
	return errno == ENXIO ? 0 : -errno;
}

int vm_prepare(struct engine *engine, const struct engine_config_message *files, struct error *err)
{
	int saved_fd = files->saved_boot_fd;
	struct pool *pool = &engine->pool;
	AUTO_QEMU struct qemu qemu;
	AUTO_CLOSE int initramfs_fd = qemu_open(&qemu, engine, err) ?: make_initramfs(engine, err);
	if (initramfs_fd < 0)
		return initramfs_fd;
	child_add_words(pool, &qemu.child, "-initrd /proc/self/fd/%d -kernel",
			child_pass(&qemu.child, initramfs_fd));
	strings_add(pool, &qemu.child.words, engine->config.paths[GUEST_KERNEL]);
	strings_add(pool, &qemu.child.words, "-append");

	/* An emulator doesn't speculate. */
	strings_add(pool, &qemu.child.words,
		    engine->config.numbers[GUEST_EMULATES]
			    ? pool_printf(pool,
					  KERNEL_OPTIONS
					  " mitigations=off tsc=reliable tsc_early_khz=%" PRIu64,
					  counter_khz())
			    : KERNEL_OPTIONS);
	if (qemu_start(&qemu, err) < 0 || wait_for_boot(engine, err) < 0 ||
	    qemu_save(&qemu, saved_fd, err) < 0)
		return err->code;
	int status = save_memory(qemu.memory_fd, saved_fd);
	return status < 0 ? fail(err, status, "save the VM's boot") : 0;
}
