#include "net/wire/hello.h"

#include "base/cursor.h"

#define RECORD_HANDSHAKE 22
#define RECORD_BYTES_MAX 16384
#define VERSION_MAJOR 3
#define MESSAGE_CLIENT_HELLO 1

#define VERSION_AND_RANDOM_BYTES 34
#define EXTENSION_SERVER_NAME 0
#define EXTENSION_ALPN 16

/* Reads a length of `width` bytes, and that much into `inner`. */
static bool take_vector(struct cursor *cursor, size_t width, struct cursor *inner)
{
	uint32_t size;
	const unsigned char *bytes =
		cursor_number(cursor, width, &size) ? cursor_take(cursor, size) : NULL;
	*inner = cursor_over(bytes, bytes ? size : 0);
	return bytes != NULL;
}

/* With two names, the server might pick the one that we didn't check. */
static bool read_name(struct cursor extension, struct hello *hello)
{
	struct cursor list, name;
	if (hello->has_name)
		return false;
	hello->has_name = true;
	return take_vector(&extension, 2, &list) && extension.left == 0 &&
	       cursor_next(&list) == 0 && take_vector(&list, 2, &name) && list.left == 0 &&
	       host_parse((const char *)name.at, name.left, &hello->name);
}

static bool is_exactly(struct cursor cursor, const char *text)
{
	return cursor_skip(&cursor, text) && cursor.left == 0;
}

static bool read_protocols(struct cursor extension, struct hello *hello)
{
	struct cursor list, name;
	if (hello->has_protocols || !take_vector(&extension, 2, &list) || extension.left > 0)
		return false;
	hello->has_protocols = true;
	while (list.left > 0) {
		if (!take_vector(&list, 1, &name))
			return false;
		hello->offers_http1 |= is_exactly(name, "http/1.1") || is_exactly(name, "http/1.0");
		hello->offers_http2 |= is_exactly(name, "h2");
	}
	return true;
}

static bool read_message(struct cursor message, struct hello *hello)
{
	struct cursor session, ciphers, compressions, extensions, extension;
	if (!cursor_take(&message, VERSION_AND_RANDOM_BYTES) ||
	    !take_vector(&message, 1, &session) || !take_vector(&message, 2, &ciphers) ||
	    !take_vector(&message, 1, &compressions))
		return false;
	if (message.left == 0)
		return true;
	if (!take_vector(&message, 2, &extensions) || message.left > 0)
		return false;

	for (uint32_t type; extensions.left > 0;)
		if (!cursor_number(&extensions, 2, &type) ||
		    !take_vector(&extensions, 2, &extension) ||
		    (type == EXTENSION_SERVER_NAME && !read_name(extension, hello)) ||
		    (type == EXTENSION_ALPN && !read_protocols(extension, hello)))
			return false;
	return true;
}

enum hello_status hello_read(const void *bytes, size_t size, struct hello *hello)
{
	*hello = (struct hello){ 0 };
	unsigned char joined[HELLO_BYTES_MAX];
	struct cursor records = cursor_over(bytes, min_u64(size, HELLO_BYTES_MAX));
	for (size_t joined_size = 0;;) {
		uint32_t type, version, length;
		if (!cursor_number(&records, 1, &type) || !cursor_number(&records, 2, &version) ||
		    !cursor_number(&records, 2, &length))
			break;
		if (type != RECORD_HANDSHAKE || version >> 8 != VERSION_MAJOR || length == 0 ||
		    length > RECORD_BYTES_MAX)
			return HELLO_MALFORMED;
		size_t present = min_u64(length, records.left);
		memcpy(joined + joined_size, cursor_take(&records, present), present);
		joined_size += present;

		struct cursor message = cursor_over(joined, joined_size);
		uint32_t kind, wanted;
		if (!cursor_number(&message, 1, &kind) || !cursor_number(&message, 3, &wanted))
			continue;
		size_t declared = message.left + (length - present);
		if (kind != MESSAGE_CLIENT_HELLO || wanted > HELLO_BYTES_MAX || declared > wanted)
			return HELLO_MALFORMED;
		if (message.left == wanted)
			return read_message(message, hello) ? HELLO_READ : HELLO_MALFORMED;
	}
	return size >= HELLO_BYTES_MAX ? HELLO_MALFORMED : HELLO_INCOMPLETE;
}
