#include "supervisor/limits/dbus.h"

#define GREETING "\0AUTH EXTERNAL\r\nDATA\r\nBEGIN\r\n"
#define FIXED_HEADER_BYTES 16
#define BODY_SIZE_AT 4
#define FIELDS_SIZE_AT 12
#define STRUCT_ALIGNMENT 8
#define NATIVE_ORDER (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? 'l' : 'B')

enum message_type {
	METHOD_CALL = 1,
	METHOD_RETURN,
	METHOD_ERROR,
	SIGNAL
};
enum field {
	FIELD_PATH = 1,
	FIELD_INTERFACE,
	FIELD_MEMBER,
	FIELD_SIGNATURE = 8
};

static void align(struct text *out, size_t alignment)
{
	text_add(out, (char[STRUCT_ALIGNMENT]){ 0 }, -out->size % alignment);
}

static void put_number(struct text *out, uint32_t number)
{
	align(out, sizeof(number));
	text_add(out, (const char *)&number, sizeof(number));
}

/* Fills in a size that was left open: that of all from `start` on. */
static void set_size(struct text *out, size_t at, size_t start)
{
	if (!out->failed)
		memcpy(out->data + at, &(uint32_t){ (uint32_t)(out->size - start) },
		       sizeof(uint32_t));
}

static void put_string(struct text *out, const char *string)
{
	put_number(out, (uint32_t)strlen(string));
	text_add(out, string, strlen(string) + 1);
}

static void put_signature(struct text *out, const char *signature)
{
	text_put_number(out, strlen(signature), 1);
	text_add(out, signature, strlen(signature) + 1);
}

static void put_field(struct text *out, enum field field, const char *type, const char *value)
{
	align(out, STRUCT_ALIGNMENT);
	text_put_number(out, field, 1);
	put_signature(out, type);
	(field == FIELD_SIGNATURE ? put_signature : put_string)(out, value);
}

static void begin_property(struct text *out, const char *name, const char *type)
{
	align(out, STRUCT_ALIGNMENT);
	put_string(out, name);
	put_signature(out, type);
}

/* Returns where its size is. */
static size_t begin_array(struct text *out)
{
	put_number(out, 0);
	return out->size - sizeof(uint32_t);
}

static void put_properties(struct text *out, const struct dbus_scope *scope)
{
	size_t all = begin_array(out);
	align(out, STRUCT_ALIGNMENT);
	size_t start = out->size;

	begin_property(out, "Description", "s");
	put_string(out, "hutch sandbox");
	begin_property(out, "CollectMode", "s");
	put_string(out, "inactive-or-failed");
	begin_property(out, "PIDs", "au");
	size_t pids = begin_array(out);
	for (const pid_t *pid = scope->pids; *pid; pid++)
		put_number(out, (uint32_t)*pid);
	set_size(out, pids, pids + sizeof(uint32_t));

	/* Each controller that is delegated is first switched on for all the units around. */
	begin_property(out, "DelegateControllers", "as");
	size_t names = begin_array(out);
	for (const char *const *name = scope->controllers; *name; name++)
		put_string(out, *name);
	set_size(out, names, names + sizeof(uint32_t));
	set_size(out, all, start);
}

/* A manager reads 256 bytes with the greeting, and looks at the rest of those only when more
 * arrive. This call is longer than that, so it need not wait for the greeting's answer. */
void dbus_write_request(const struct dbus_scope *scope, struct text *out)
{
	AUTO_TEXT struct text call = { 0 };
	text_add(&call, (const char[]){ NATIVE_ORDER, METHOD_CALL, 0, 1 }, BODY_SIZE_AT);
	put_number(&call, 0);
	put_number(&call, 1); /* the serial */
	put_number(&call, 0);
	put_field(&call, FIELD_PATH, "o", "/org/freedesktop/systemd1");
	put_field(&call, FIELD_INTERFACE, "s", "org.freedesktop.systemd1.Manager");
	put_field(&call, FIELD_MEMBER, "s", "StartTransientUnit");
	put_field(&call, FIELD_SIGNATURE, "g", "ssa(sv)a(sa(sv))");
	set_size(&call, FIELDS_SIZE_AT, FIXED_HEADER_BYTES);
	align(&call, STRUCT_ALIGNMENT);

	size_t body = call.size;
	put_string(&call, scope->unit);
	put_string(&call, "fail");
	put_properties(&call, scope);
	put_number(&call, 0); /* no other units */
	align(&call, STRUCT_ALIGNMENT);
	set_size(&call, BODY_SIZE_AT, body);

	text_add(out, GREETING, sizeof(GREETING) - 1);
	text_add(out, text_string(&call), call.size);
	out->failed |= call.failed;
}

static bool holds(struct cursor bytes, const char *string)
{
	return memmem(bytes.at, bytes.left, string, strlen(string) + 1);
}

static enum dbus_event take_line(struct cursor *received)
{
	const unsigned char *end = memchr(received->at, '\n', received->left);
	if (!end)
		return DBUS_INCOMPLETE;
	struct cursor line = cursor_split(received, (size_t)(end - received->at) + 1);
	return cursor_skip(&line, "DATA") || cursor_skip(&line, "OK ") ? DBUS_OTHER : DBUS_REFUSED;
}

enum dbus_event dbus_take(struct cursor *received, const char *unit)
{
	if (received->left == 0)
		return DBUS_INCOMPLETE;
	if (cursor_peek(received) != NATIVE_ORDER)
		return take_line(received);

	struct cursor rest = *received;
	const unsigned char *header = cursor_take(&rest, FIXED_HEADER_BYTES);
	if (!header)
		return DBUS_INCOMPLETE;
	uint32_t body_size, fields_size;
	memcpy(&body_size, header + BODY_SIZE_AT, sizeof(body_size));
	memcpy(&fields_size, header + FIELDS_SIZE_AT, sizeof(fields_size));
	struct cursor fields = cursor_split(&rest, fields_size);
	if (fields.left < fields_size || !cursor_take(&rest, -fields_size % STRUCT_ALIGNMENT) ||
	    rest.left < body_size)
		return DBUS_INCOMPLETE;
	struct cursor body = cursor_split(&rest, body_size);
	*received = rest;

	/* We make one call, and hear the signals about everyone's units. */
	if (header[1] == METHOD_ERROR)
		return DBUS_REFUSED;
	return header[1] == SIGNAL && holds(fields, "JobRemoved") && holds(body, unit)
		       ? DBUS_JOB_ENDED
		       : DBUS_OTHER;
}
