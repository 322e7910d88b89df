/* WASI's calls on descriptors. The module's numbers lead only to what it has been given. */
#include <dirent.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/fd.h"
#include "tiers/wasm/runtime/wasi.h"

#define IOVECS_MAX 1024
#define AT_POSITION (-1)
#define ADVICE_LAST 5
#define TIME_IS_GIVEN 1
#define TIME_IS_NOW 2
#define ENTRIES_BYTES (32 * KIB)

/* In the order of WASI's bits. */
static const int FLAGS[] = { O_APPEND, O_DSYNC, O_NONBLOCK, O_RSYNC, O_SYNC };

/* What is left of the buffers of a read or a write, in the module's memory. */
struct iovecs {
	struct iovec32 {
		uint32_t address, size;
	} items[IOVECS_MAX];
	size_t next;
	uint64_t bytes;
};

struct wasi_descriptor *wasi_descriptor(struct wasi *wasi, uint64_t number)
{
	bool is_open = number < WASI_DESCRIPTORS_MAX && wasi->descriptors[number].fd >= 0;
	return is_open ? &wasi->descriptors[number] : NULL;
}

int wasi_add_fd(struct wasi *wasi, int fd, const char *preopen)
{
	for (int number = 0; number < WASI_DESCRIPTORS_MAX; number++) {
		if (wasi->descriptors[number].fd < 0) {
			wasi->descriptors[number] = (struct wasi_descriptor){ fd, preopen };
			return number;
		}
	}
	close(fd);
	return -EMFILE;
}

int wasi_open_flags(uint64_t fdflags)
{
	int flags = 0;
	for (size_t i = 0; i < COUNT_OF(FLAGS); i++)
		flags |= fdflags >> i & 1 ? FLAGS[i] : 0;
	return flags;
}

static uint64_t file_type(unsigned type)
{
	static const uint8_t TYPES[] = {
		[DT_BLK] = 1, [DT_CHR] = 2, [DT_DIR] = 3, [DT_REG] = 4, [DT_SOCK] = 6, [DT_LNK] = 7,
	};
	return type < COUNT_OF(TYPES) ? TYPES[type] : 0;
}

/* Unsigned, since a file's time may be anything. */
static uint64_t time_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * WASI_NS_PER_S + (uint64_t)time.tv_nsec;
}

int wasi_store_stat(struct wasm_engine *engine, uint64_t address, const struct stat *st)
{
	uint64_t record[] = {
		st->st_dev,
		st->st_ino,
		file_type(IFTODT(st->st_mode)),
		st->st_nlink,
		(uint64_t)st->st_size,
		time_ns(st->st_atim),
		time_ns(st->st_mtim),
		time_ns(st->st_ctim),
	};
	return wasm_engine_store(engine, address, record, sizeof(record));
}

/* The arguments are two times, and then two flags for each. */
int wasi_read_times(const uint64_t args[3], struct timespec times[2])
{
	for (size_t i = 0; i < 2; i++) {
		uint64_t how = args[2] >> 2 * i & (TIME_IS_GIVEN | TIME_IS_NOW);
		if (how == (TIME_IS_GIVEN | TIME_IS_NOW))
			return -EINVAL;
		times[i] = wasi_timespec(args[i]);
		if (how != TIME_IS_GIVEN)
			times[i].tv_nsec = how == TIME_IS_NOW ? UTIME_NOW : UTIME_OMIT;
	}
	return 0;
}

static int64_t fd_advise(struct wasi_call *call)
{
	return call->args[3] > ADVICE_LAST ? -EINVAL : 0;
}

static int64_t fd_allocate(struct wasi_call *call)
{
	return -posix_fallocate(call->file->fd, (off_t)call->args[1], (off_t)call->args[2]);
}

static int64_t fd_close(struct wasi_call *call)
{
	return wasi_checked(close(take_fd(&call->file->fd)));
}

static int64_t fd_renumber(struct wasi_call *call)
{
	struct wasi_descriptor *from = &call->wasi->descriptors[call->args[0]], *to = call->file;
	if (from == to)
		return 0;
	close(to->fd);
	*to = (struct wasi_descriptor){ take_fd(&from->fd), from->preopen };
	return 0;
}

static int64_t fd_sync(struct wasi_call *call)
{
	return wasi_checked(fsync(call->file->fd));
}

/* To a module, a terminal is a character device with no right to seek. */
static int64_t fd_fdstat_get(struct wasi_call *call)
{
	struct stat st;
	int fd = call->file->fd, flags = fcntl(fd, F_GETFL);
	if (flags < 0 || fstat(fd, &st) < 0)
		return -errno;

	uint64_t fdflags = 0, lacking = isatty(fd) ? WASI_RIGHTS_SEEK : 0;
	for (size_t i = 0; i < COUNT_OF(FLAGS); i++)
		fdflags |= (uint64_t)((flags & FLAGS[i]) == FLAGS[i]) << i;
	lacking |= (flags & O_ACCMODE) == O_RDONLY ? WASI_RIGHT_WRITE : 0;
	lacking |= (flags & O_ACCMODE) == O_WRONLY ? WASI_RIGHT_READ : 0;
	uint64_t record[] = { file_type(IFTODT(st.st_mode)) | fdflags << 16,
			      WASI_RIGHTS_ALL & ~lacking, WASI_RIGHTS_ALL };
	return wasm_engine_store(call->engine, call->args[1], record, sizeof(record));
}

static int64_t fd_fdstat_set_flags(struct wasi_call *call)
{
	return wasi_checked(fcntl(call->file->fd, F_SETFL, wasi_open_flags(call->args[1])));
}

static int64_t fd_filestat_get(struct wasi_call *call)
{
	struct stat st;
	if (fstat(call->file->fd, &st) < 0)
		return -errno;
	return wasi_store_stat(call->engine, call->args[1], &st);
}

static int64_t fd_filestat_set_size(struct wasi_call *call)
{
	return wasi_checked(ftruncate(call->file->fd, (off_t)call->args[1]));
}

static int64_t fd_filestat_set_times(struct wasi_call *call)
{
	struct timespec times[2];
	if (wasi_read_times(call->args + 1, times) < 0)
		return -EINVAL;
	return wasi_checked(futimens(call->file->fd, times));
}

/* The low half of the result, being 0, says that it is a folder. */
static int64_t fd_prestat_get(struct wasi_call *call)
{
	return call->file->preopen ? (int64_t)(strlen(call->file->preopen) << 32) : -EBADF;
}

static int64_t fd_prestat_dir_name(struct wasi_call *call)
{
	const char *name = call->file->preopen;
	if (!name)
		return -EBADF;
	if (strlen(name) > call->args[2])
		return -ENAMETOOLONG;
	return wasm_engine_store(call->engine, call->args[1], name, strlen(name));
}

static int64_t fd_seek(struct wasi_call *call)
{
	if (call->args[2] > SEEK_END)
		return -EINVAL;
	return wasi_checked(lseek(call->file->fd, (off_t)call->args[1], (int)call->args[2]));
}

static int64_t fd_tell(struct wasi_call *call)
{
	return wasi_checked(lseek(call->file->fd, 0, SEEK_CUR));
}

static int load_iovecs(struct wasi_call *call, struct iovecs *iovecs)
{
	uint64_t address = call->args[1], count = call->args[2];
	struct iovec32 *items = iovecs->items;
	iovecs->next = iovecs->bytes = 0;
	if (count > IOVECS_MAX)
		return -EINVAL;
	if (wasm_engine_load(call->engine, address, items, count * sizeof(*items)) < 0)
		return -EFAULT;
	for (size_t i = 0; i < count; i++) {
		if (!wasm_engine_holds(call->engine, items[i].address, items[i].size))
			return -EFAULT;
		iovecs->bytes += items[i].size;
	}
	return iovecs->bytes > UINT32_MAX ? -EINVAL : 0;
}

/* Fills our buffer from the next iovecs, or those from it. They have `size` bytes or more. */
static int copy_iovecs(struct wasi_call *call, struct iovecs *iovecs, size_t size, bool to_buffer)
{
	for (size_t done = 0, part; done < size; done += part) {
		struct iovec32 *item = &iovecs->items[iovecs->next];
		char *at = call->wasi->buffer + done;
		part = min_u64(item->size, size - done);
		if (to_buffer ? wasm_engine_load(call->engine, item->address, at, part)
			      : wasm_engine_store(call->engine, item->address, at, part))
			return -EFAULT;
		item->address += part;
		item->size -= part;
		iovecs->next += item->size == 0;
	}
	return 0;
}

/* A call is cut short only where the kernel cuts it short, since programs count on that. */
static int64_t transfer(struct wasi_call *call, off_t offset, bool writes)
{
	struct iovecs iovecs;
	int status = load_iovecs(call, &iovecs);
	if (status < 0)
		return status;

	uint64_t done = 0;
	while (done < iovecs.bytes) {
		struct iovec part = { call->wasi->buffer,
				      min_u64(iovecs.bytes - done, WASI_BUFFER_BYTES) };
		if (writes && copy_iovecs(call, &iovecs, part.iov_len, true) < 0)
			return -EFAULT;
		off_t at = offset == AT_POSITION ? offset : (off_t)((uint64_t)offset + done);
		ssize_t moved = (writes ? pwritev2 : preadv2)(call->file->fd, &part, 1, at, 0);
		if (moved < 0)
			return done > 0 ? (int64_t)done : -errno;
		if (!writes && copy_iovecs(call, &iovecs, (size_t)moved, false) < 0)
			return -EFAULT;
		done += (uint64_t)moved;
		if ((size_t)moved < part.iov_len)
			break;
	}
	return (int64_t)done;
}

static int64_t fd_read(struct wasi_call *call)
{
	return transfer(call, AT_POSITION, false);
}

static int64_t fd_write(struct wasi_call *call)
{
	return transfer(call, AT_POSITION, true);
}

static int64_t fd_pread(struct wasi_call *call)
{
	return call->args[3] > INT64_MAX ? -EINVAL : transfer(call, (off_t)call->args[3], false);
}

static int64_t fd_pwrite(struct wasi_call *call)
{
	return call->args[3] > INT64_MAX ? -EINVAL : transfer(call, (off_t)call->args[3], true);
}

static void add_entry(struct text *listing, const struct dirent64 *entry)
{
	uint64_t size_and_type = strlen(entry->d_name) | file_type(entry->d_type) << 32;
	uint64_t head[] = { (uint64_t)entry->d_off, entry->d_ino, size_and_type };
	text_add(listing, (const char *)head, sizeof(head));
	text_put(listing, entry->d_name);
}

/* A listing that doesn't fill the module's buffer is the last. The kernel's offsets are cookies. */
static int64_t fd_readdir(struct wasi_call *call)
{
	uint64_t address = call->args[1], room = call->args[2], cookie = call->args[3];
	_Alignas(struct dirent64) char entries[ENTRIES_BYTES];
	AUTO_TEXT struct text listing = { 0 };
	if (lseek(call->file->fd, (off_t)cookie, SEEK_SET) < 0)
		return -errno;

	for (ssize_t size = 1; size > 0 && listing.size < room;) {
		size = getdents64(call->file->fd, entries, sizeof(entries));
		if (size < 0)
			return -errno;
		for (ssize_t at = 0; at < size; at += ((struct dirent64 *)(entries + at))->d_reclen)
			add_entry(&listing, (struct dirent64 *)(entries + at));
	}
	if (listing.failed)
		return -ENOMEM;
	size_t size = min_u64(listing.size, room);
	return wasm_engine_store(call->engine, address, listing.data, size) ?: (int64_t)size;
}

const struct wasi_function WASI_FD_CALLS[] = {
	{ "fd_advise", "fIIi:i", fd_advise },
	{ "fd_allocate", "fII:i", fd_allocate },
	{ "fd_close", "f:i", fd_close },
	{ "fd_datasync", "f:i", fd_sync },
	{ "fd_fdstat_get", "fi:i", fd_fdstat_get },
	{ "fd_fdstat_set_flags", "fi:i", fd_fdstat_set_flags },
	{ "fd_filestat_get", "fi:i", fd_filestat_get },
	{ "fd_filestat_set_size", "fI:i", fd_filestat_set_size },
	{ "fd_filestat_set_times", "fIIi:i", fd_filestat_set_times },
	{ "fd_pread", "fiiIr:i", fd_pread },
	{ "fd_prestat_dir_name", "fii:i", fd_prestat_dir_name },
	{ "fd_prestat_get", "fR:i", fd_prestat_get },
	{ "fd_pwrite", "fiiIr:i", fd_pwrite },
	{ "fd_read", "fiir:i", fd_read },
	{ "fd_readdir", "fiiIr:i", fd_readdir },
	{ "fd_renumber", "ff:i", fd_renumber },
	{ "fd_seek", "fIiR:i", fd_seek },
	{ "fd_sync", "f:i", fd_sync },
	{ "fd_tell", "fR:i", fd_tell },
	{ "fd_write", "fiir:i", fd_write },
	{ NULL },
};
