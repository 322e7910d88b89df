/* Decodes a module's calls, and encodes their results. Every argument is hostile. */
#include "tiers/wasm/runtime/wasi.h"

/* In the order of WASI's numbers. */
static const int ERRNOS[] = {
	0,
	E2BIG,
	EACCES,
	EADDRINUSE,
	EADDRNOTAVAIL,
	EAFNOSUPPORT,
	EAGAIN,
	EALREADY,
	EBADF,
	EBADMSG,
	EBUSY,
	ECANCELED,
	ECHILD,
	ECONNABORTED,
	ECONNREFUSED,
	ECONNRESET,
	EDEADLK,
	EDESTADDRREQ,
	EDOM,
	EDQUOT,
	EEXIST,
	EFAULT,
	EFBIG,
	EHOSTUNREACH,
	EIDRM,
	EILSEQ,
	EINPROGRESS,
	EINTR,
	EINVAL,
	EIO,
	EISCONN,
	EISDIR,
	ELOOP,
	EMFILE,
	EMLINK,
	EMSGSIZE,
	EMULTIHOP,
	ENAMETOOLONG,
	ENETDOWN,
	ENETRESET,
	ENETUNREACH,
	ENFILE,
	ENOBUFS,
	ENODEV,
	ENOENT,
	ENOEXEC,
	ENOLCK,
	ENOLINK,
	ENOMEM,
	ENOMSG,
	ENOPROTOOPT,
	ENOSPC,
	ENOSYS,
	ENOTCONN,
	ENOTDIR,
	ENOTEMPTY,
	ENOTRECOVERABLE,
	ENOTSOCK,
	ENOTSUP,
	ENOTTY,
	ENXIO,
	EOVERFLOW,
	EOWNERDEAD,
	EPERM,
	EPIPE,
	EPROTO,
	EPROTONOSUPPORT,
	EPROTOTYPE,
	ERANGE,
	EROFS,
	ESPIPE,
	ESRCH,
	ESTALE,
	ETIMEDOUT,
	ETXTBSY,
	EXDEV,
};

uint16_t wasi_errno(int code)
{
	for (size_t i = 0; i < COUNT_OF(ERRNOS); i++)
		if (ERRNOS[i] == -code)
			return (uint16_t)i;
	return wasi_errno(-EIO);
}

const struct wasi_function *wasi_function(size_t number)
{
	const struct wasi_function *tables[] = { WASI_PROCESS_CALLS, WASI_FD_CALLS,
						 WASI_PATH_CALLS };
	for (size_t i = 0; i < COUNT_OF(tables); i++)
		for (const struct wasi_function *row = tables[i]; row->name; row++)
			if (number-- == 0)
				return row;
	return NULL;
}

static int load_path(struct wasi_call *call, char kind, uint64_t address, uint64_t size,
		     struct wasi_path *path)
{
	if (size >= PATH_MAX)
		return -ENAMETOOLONG;
	if (wasm_engine_load(call->engine, address, path->name, size) < 0)
		return -EFAULT;
	path->name[size] = '\0';
	if (strlen(path->name) != size)
		return -EINVAL;
	if (kind != 's')
		wasi_resolve(call, path, kind == 'n');
	return 0;
}

static int decode(struct wasi_call *call, const char *signature, const uint64_t *args)
{
	struct wasi_path *path = call->paths;
	for (size_t i = 0; signature[i] != ':'; i++) {
		char kind = signature[i];
		uint64_t value = call->args[i] = kind == 'I' ? args[i] : (uint32_t)args[i];
		if (kind == 'f' && !(call->file = wasi_descriptor(call->wasi, value)))
			return -EBADF;
		if ((kind == 'r' || kind == 'R') &&
		    !wasm_engine_holds(call->engine, value, kind == 'r' ? 4 : 8))
			return -EFAULT;
		if (kind != 'l')
			continue;
		int status = load_path(call, signature[i - 1], call->args[i - 1], value, path++);
		if (status < 0)
			return status;
	}
	return 0;
}

static struct wasm_reply returning(int64_t status)
{
	return (struct wasm_reply){ WASM_REPLY_RETURN, .value = wasi_errno((int)status) };
}

static struct wasm_reply answer(struct wasi *wasi, const struct wasm_request *request)
{
	const struct wasi_function *function = wasi_function(request->call);
	if (!function || !function->handler)
		return returning(-ENOTSUP);

	struct wasi_call call = { wasi, &wasi->engine };
	int status = decode(&call, function->signature, request->args);
	if (status < 0)
		return returning(status);

	int64_t result = function->handler(&call);
	size_t at = strcspn(function->signature, "rR");
	if (result < 0 || !function->signature[at])
		return returning(result);
	if (function->signature[at] == 'r')
		return (struct wasm_reply){ WASM_REPLY_SUCCEED, call.args[at], (uint64_t)result };
	return returning(wasm_engine_store(call.engine, call.args[at], &result, sizeof(result)));
}

void wasi_serve(struct wasi *wasi)
{
	for (struct wasm_request request; wasm_engine_next(&wasi->engine, &request);) {
		struct wasm_reply reply = answer(wasi, &request);
		if (wasi->has_exited)
			return;
		wasm_engine_reply(&wasi->engine, reply);
	}
}
