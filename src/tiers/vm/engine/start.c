/* Starts a VM: two file servers for the view, and QEMU, which goes on from a saved boot. */
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/fd.h"
#include "init/privileges.h"
#include "tiers/vm/engine/file_server.h"
#include "tiers/vm/engine/prepare.h"
#include "tiers/vm/engine/qemu.h"
#include "tiers/vm/subnet.h"

/* QEMU needs nothing that a command may not have. */
static int confine_qemu(const void *unused, struct error *err)
{
	(void)unused;
	return privileges_filter_syscalls(0, NULL, err);
}

static int load_memory(int saved_fd, int memory_fd, off_t size)
{
	for (off_t at = 0; (at = lseek(saved_fd, at, SEEK_DATA)) >= 0 && at < size;) {
		off_t end =
			(off_t)min_u64((uint64_t)lseek(saved_fd, at, SEEK_HOLE), (uint64_t)size);
		if (lseek(memory_fd, at, SEEK_SET) < 0)
			return -errno;
		while (at < end)
			if (sendfile(memory_fd, saved_fd, &at, (size_t)(end - at)) <= 0)
				return -errno ?: -EIO;
	}
	return 0;
}

/* QEMU's own network stack makes ordinary connections, which the process tier's rules then meet. */
static void add_devices(struct qemu *qemu, int disk_fd)
{
	struct engine *engine = qemu->engine;
	struct child *child = &qemu->child;
	if (engine->config.numbers[GUEST_HAS_NETWORK])
		child_add_words(
			&engine->pool, child,
			"-netdev user,id=net,net=" SUBNET_V4 "/%d,ipv6-net=" SUBNET_V6 "/%d "
			"-device virtio-net-pci,netdev=net,disable-legacy=on,romfile=,addr=3",
			SUBNET_V4_BITS, SUBNET_V6_BITS);
	if (disk_fd >= 0)
		child_add_words(
			&engine->pool, child,
			"-add-fd fd=%d,set=1 -blockdev driver=file,node-name=disk,filename=/dev/fdset/1,"
			"locking=off,auto-read-only=off,discard=unmap,cache.no-flush=%s "
			"-device virtio-blk-pci,drive=disk,disable-legacy=on,num-queues=1,addr=4",
			child_pass(child, disk_fd),
			engine->config.numbers[GUEST_IS_LASTING] ? "off" : "on");
}

static int start(struct engine *engine, const struct engine_config_message *files,
		 struct error *err)
{
	AUTO_QEMU struct qemu qemu;
	enum file_server server = FILE_SERVER_C;
	if (qemu_open(&qemu, engine, err) < 0 || file_server_identify(engine, &server, err) < 0)
		return err->code;
	AUTO_CLOSE int cached_fd = file_server_start(engine, server, GUEST_MOUNT_CACHED, err);
	AUTO_CLOSE int live_fd = cached_fd < 0
					 ? cached_fd
					 : file_server_start(engine, server, GUEST_MOUNT_LIVE, err);
	if (live_fd < 0)
		return live_fd;
	child_add_words(
		&engine->pool, &qemu.child,
		"-incoming defer -chardev socket,id=cached,fd=%d -chardev socket,id=live,fd=%d",
		child_pass(&qemu.child, cached_fd), child_pass(&qemu.child, live_fd));
	add_devices(&qemu, files->disk_fd);
	qemu.child.confine = confine_qemu;
	if (qemu_start(&qemu, err) < 0)
		return err->code;
	int status = load_memory(files->saved_boot_fd, qemu.memory_fd,
				 (off_t)engine->config.numbers[GUEST_RAM_BYTES]);
	if (status < 0)
		return fail(err, status, "load the saved boot");

	/* A slot shows its functions only once it has the first. */
	if (qemu_load(&qemu, files->saved_boot_fd, err) < 0 ||
	    qemu_execute(
		    &qemu, "device_add",
		    "\"driver\":\"vhost-user-fs-pci\",\"bus\":\"files\",\"addr\":\"0.1\",\"chardev\":\"live\",\"tag\":\"live\"",
		    err) < 0)
		return err->code;
	return qemu_execute(
		&qemu, "device_add",
		"\"driver\":\"vhost-user-fs-pci\",\"bus\":\"files\",\"addr\":\"0.0\",\"multifunction\":true,\"chardev\":\"cached\",\"tag\":\"cached\"",
		err);
}

int main(void)
{
	engine_main(start, vm_prepare);
}
