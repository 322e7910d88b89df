#include "tiers/vm/engine/qemu.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"

#define ANSWER_BYTES_MAX (64 * KIB)
#define STATE_BYTES_MAX (64 * MIB)
#define LAST_WORDS_MS 500

/* Linux patches its own code by way of a breakpoint. With a thread for each CPU, QEMU may keep the
 * translation of one that is gone, and the guest then traps there for ever. */
#define EMULATOR "tcg,thread=single,tb-size=128"

int qemu_open(struct qemu *qemu, struct engine *engine, struct error *err)
{
	const uint64_t *numbers = engine->config.numbers;
	*qemu = (struct qemu){
		engine, { "QEMU" }, memfd_create("guest", MFD_CLOEXEC), -1, { -1, -1 }
	};
	int link[2], monitor[2];
	if (qemu->memory_fd < 0 ||
	    ftruncate(qemu->memory_fd, (off_t)numbers[GUEST_RAM_BYTES]) < 0 ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, link) < 0 ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, monitor) < 0)
		return fail(err, -errno, "prepare for QEMU");
	engine->link.in_fd = engine->link.out_fd = link[0];
	qemu->monitor_fd = monitor[0];

	struct pool *pool = &engine->pool;
	struct child *child = &qemu->child;
	strings_add(pool, &child->words, engine->config.paths[GUEST_ENGINE]);
	child_add_words(
		pool, child,
		"-nodefaults -no-user-config -display none -no-reboot -serial stdio -sandbox "
		"on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny "
		"-machine microvm,acpi=on,rtc=on,pit=on,pic=on,pcie=on,usb=off,memory-backend=ram "
		"%s -smp %" PRIu64,
		numbers[GUEST_EMULATES] ? "-accel " EMULATOR " -cpu max,la57=off"
					: "-accel kvm -cpu host",
		numbers[GUEST_CPUS]);
	child_add_words(pool, child,
			"-m %" PRIu64 "M -object memory-backend-file,id=ram,share=on,size=%" PRIu64
			",mem-path=/proc/self/fd/%d",
			numbers[GUEST_RAM_BYTES] / MIB, numbers[GUEST_RAM_BYTES],
			child_pass(child, qemu->memory_fd));
	child_add_words(
		pool, child,
		"-chardev socket,id=link,fd=%d -device virtio-serial-pci,disable-legacy=on,max_ports=2,addr=1 "
		"-device virtserialport,chardev=link -chardev socket,id=monitor,fd=%d -mon monitor,mode=control",
		child_pass(child, qemu->far_fds[0] = link[1]),
		child_pass(child, qemu->far_fds[1] = monitor[1]));

	/* QEMU can't save or load a machine that has virtiofs, so that is plugged in afterwards. */
	child_add_words(
		pool, child,
		"-device pcie-root-port,id=files,addr=2,chassis=1,power_controller_present=off");
	return pool_check(pool, err);
}

void qemu_close(struct qemu *qemu)
{
	close_fd(&qemu->memory_fd);
	close_fd(&qemu->monitor_fd);
	close_fd(&qemu->far_fds[0]);
	close_fd(&qemu->far_fds[1]);
	text_free(&qemu->heard);
}

/* Leaves it in `heard`, among any events. */
static int wait_for_answer(struct qemu *qemu, struct error *err)
{
	struct children *children = &qemu->engine->children;
	struct text *heard = &qemu->heard;
	heard->size = 0;
	for (int wait_ms = (int)qemu->engine->config.numbers[GUEST_TIMEOUT_S] * 1000;;) {
		char bytes[4 * KIB];
		if (poll(&(struct pollfd){ qemu->monitor_fd, POLLIN }, 1, wait_ms) <= 0) {
			refuse(err, "QEMU has hung: it did not answer for %d seconds",
			       wait_ms / 1000);
			return children_explain(children, err);
		}
		ssize_t size = read(qemu->monitor_fd, bytes, sizeof(bytes));
		if (size <= 0 || heard->size > ANSWER_BYTES_MAX)
			return children_check(children, LAST_WORDS_MS, err)
				       ?: fail(err, -EPROTO, "hear from QEMU");
		text_add(heard, bytes, (size_t)size);
		const char *failure = strstr(text_string(heard), "{\"error\""),
			   *answer = failure ?: strstr(text_string(heard), "{\"return\"");
		if (answer && strchr(answer, '\n'))
			return failure ? refuse(err, "QEMU refused: %.*s",
						(int)strcspn(failure, "\r\n"), failure)
				       : 0;
	}
}

static int order_with(struct qemu *qemu, const char *command, const char *arguments, int fd,
		      struct error *err)
{
	const char *line =
		pool_printf(&qemu->engine->pool, "{\"execute\":\"%s\",\"arguments\":{%s}}\n",
			    command, arguments);
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(fd))];
	} control = { { CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS } };
	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	struct msghdr packet = { .msg_iov = &(struct iovec){ (char *)line, strlen(line) },
				 .msg_iovlen = 1,
				 .msg_control = fd < 0 ? NULL : &control,
				 .msg_controllen = fd < 0 ? 0 : sizeof(control) };

	/* If QEMU has gone, the wait finds out why. */
	sendmsg(qemu->monitor_fd, &packet, MSG_NOSIGNAL);
	return wait_for_answer(qemu, err);
}

int qemu_execute(struct qemu *qemu, const char *command, const char *arguments, struct error *err)
{
	return order_with(qemu, command, arguments, -1, err);
}

int qemu_start(struct qemu *qemu, struct error *err)
{
	int status = pool_check(&qemu->engine->pool, err)
			     ?: children_start(&qemu->engine->children, &qemu->child, err);
	close_fd(&qemu->far_fds[0]);
	close_fd(&qemu->far_fds[1]);
	return status;
}

/* Returns the socket that carries the state. QEMU 11 takes no file's descriptor for that. */
static int begin_migration(struct qemu *qemu, const char *command, struct error *err)
{
	struct timeval limit = { (time_t)qemu->engine->config.numbers[GUEST_TIMEOUT_S] };
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return fail(err, -errno, "make a socket for the machine's state");
	AUTO_CLOSE int fd = ends[0], far_fd = ends[1];
	if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) < 0)
		return fail(err, -errno, "limit the wait for QEMU");
	if (qemu_execute(qemu, "qmp_capabilities", "", err) < 0 ||
	    qemu_execute(qemu, "migrate-set-capabilities",
			 "\"capabilities\":[{\"capability\":\"x-ignore-shared\",\"state\":true}]",
			 err) < 0 ||
	    order_with(qemu, "getfd", "\"fdname\":\"state\"", far_fd, err) < 0 ||
	    qemu_execute(qemu, command, "\"uri\":\"fd:state\"", err) < 0)
		return err->code;
	return take_fd(&fd);
}

static int finish_migration(struct qemu *qemu, struct error *err)
{
	const uint64_t *numbers = qemu->engine->config.numbers;
	for (uint64_t end_ms = clock_now_ms() + numbers[GUEST_TIMEOUT_S] * 1000;
	     qemu_execute(qemu, "query-migrate", "", err) == 0; clock_sleep_ms(1)) {
		if (strstr(text_string(&qemu->heard), "\"completed\""))
			return 0;
		if (strstr(text_string(&qemu->heard), "\"failed\"") || clock_now_ms() > end_ms) {
			refuse(err, "QEMU could not save or load the machine's state");
			return children_explain(&qemu->engine->children, err);
		}
	}
	return err->code;
}

static int seek_state(const struct qemu *qemu, int saved_fd)
{
	off_t start = (off_t)qemu->engine->config.numbers[GUEST_RAM_BYTES];
	return lseek(saved_fd, start, SEEK_SET) < 0 ? -errno : 0;
}

int qemu_save(struct qemu *qemu, int saved_fd, struct error *err)
{
	AUTO_TEXT struct text state = { 0 };
	AUTO_CLOSE int fd = begin_migration(qemu, "migrate", err);
	if (fd < 0)
		return fd;
	int status = read_all(fd, STATE_BYTES_MAX, &state) ?: seek_state(qemu, saved_fd);
	status = status ?: write_all(saved_fd, state.data, state.size);
	return status < 0 ? fail(err, status, "save the machine's state")
			  : finish_migration(qemu, err);
}

int qemu_load(struct qemu *qemu, int saved_fd, struct error *err)
{
	AUTO_TEXT struct text state = { 0 };
	int status = seek_state(qemu, saved_fd) ?: read_all(saved_fd, STATE_BYTES_MAX, &state);
	if (status < 0)
		return fail(err, status, "read the saved boot");
	AUTO_CLOSE int fd = begin_migration(qemu, "migrate-incoming", err);
	if (fd < 0)
		return fd;

	/* If QEMU stops reading, it says why afterwards. */
	for (size_t at = 0; at < state.size;) {
		ssize_t sent = send(fd, state.data + at, state.size - at, MSG_NOSIGNAL);
		if (sent < 0 && errno != EINTR)
			break;
		at += sent < 0 ? 0 : (size_t)sent;
	}
	close_fd(&fd);
	return finish_migration(qemu, err);
}
