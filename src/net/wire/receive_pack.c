#include "net/wire/receive_pack.h"

#include <ctype.h>

#define LENGTH_DIGITS 4
#define PACKET_BYTES_MAX 65520
#define SHA1_DIGITS 40
#define SHA256_DIGITS 64
#define HEX_DIGITS "0123456789abcdefABCDEF"
#define FLUSH "0000"
#define DATA_BAND "\1"

/* Those rules of git-check-ref-format(1) that keep a name from leading to another ref. */
static bool is_ref(const char *name)
{
	for (const unsigned char *at = (const unsigned char *)name; *at; at++)
		if (*at <= ' ' || *at == 0x7f || strchr("~^:?*[\\", *at))
			return false;
	return after_prefix(name, "refs/") && strlen(name) <= RECEIVE_PACK_REF_BYTES_MAX &&
	       !strstr(name, "..") && !strstr(name, "//") && !strstr(name, "/.") &&
	       !strstr(name, "@{") && !ends_with(name, "/");
}

static bool is_id(size_t digits)
{
	return digits == SHA1_DIGITS || digits == SHA256_DIGITS;
}

/* OLD NEW REF */
static bool read_update(struct pool *pool, struct receive_pack *push, const char *line)
{
	size_t digits = strspn(line, HEX_DIGITS);
	if (!is_id(digits) || line[digits] != ' ')
		return false;
	const char *new = line + digits + 1;
	if (strspn(new, HEX_DIGITS) != digits || new[digits] != ' ' || !is_ref(new + digits + 1))
		return false;

	struct ref_update *updates = pool_grow(pool, push->updates, push->count, sizeof(*updates));
	if (!updates)
		return false;
	updates[push->count++] = (struct ref_update){ pool_string(pool, new + digits + 1),
						      strspn(new, "0") == digits };
	push->updates = updates;
	return true;
}

static bool has_capability(struct cursor list, const char *name)
{
	return memmem(list.at, list.left, name, strlen(name)) != NULL;
}

static bool read_command(struct pool *pool, struct receive_pack *push, const char *line,
			 struct cursor capabilities)
{
	const char *shallow = after_prefix(line, "shallow ");
	if (shallow)
		return capabilities.left == 0 && is_id(strlen(shallow)) &&
		       !shallow[strspn(shallow, HEX_DIGITS)];
	if (push->has_begun)
		return capabilities.left == 0 && read_update(pool, push, line);

	push->has_begun = true;
	push->wants_report = has_capability(capabilities, "report-status");
	push->wants_sideband = has_capability(capabilities, "side-band-64k");
	push->has_options = has_capability(capabilities, "push-options");
	if (!same(line, "push-cert"))
		return read_update(pool, push, line);
	push->section = RECEIVE_PACK_AT_CERTIFICATE;
	return true;
}

/* Wherever it stands, a line that a server could take for a command counts as one. */
static bool read_certificate(struct pool *pool, struct receive_pack *push, const char *line)
{
	const char *option = after_prefix(line, "push-option ");
	if (option)
		strings_add(pool, &push->options, pool_string(pool, option));
	if (same(line, "push-cert-end"))
		push->section = RECEIVE_PACK_AT_COMMANDS;
	return strspn(line, HEX_DIGITS) < SHA1_DIGITS || read_update(pool, push, line);
}

static bool read_packet(struct pool *pool, struct receive_pack *push, struct cursor packet)
{
	bool has_newline = packet.at[packet.left - 1] == '\n';
	packet.left -= has_newline;
	struct cursor words = cursor_split(&packet, strnlen((const char *)packet.at, packet.left));
	AUTO_TEXT struct text text = { 0 };
	text_add(&text, (const char *)words.at, words.left);
	const char *line = text_string(&text);
	if (text.failed || strpbrk(line, "\r\n"))
		return false;
	if (push->section == RECEIVE_PACK_AT_COMMANDS)
		return read_command(pool, push, line, packet);
	if (packet.left > 0)
		return false;

	/* Git joins a certificate's packets, and then parts its lines. */
	if (push->section == RECEIVE_PACK_AT_CERTIFICATE)
		return has_newline && read_certificate(pool, push, line);
	strings_add(pool, &push->options, pool_text(pool, &text));
	return true;
}

static enum receive_pack_status read_flush(struct receive_pack *push)
{
	if (push->section == RECEIVE_PACK_AT_CERTIFICATE)
		return RECEIVE_PACK_MALFORMED;
	if (push->section == RECEIVE_PACK_AT_OPTIONS || !push->has_options)
		return RECEIVE_PACK_WHOLE;
	push->section = RECEIVE_PACK_AT_OPTIONS;
	return RECEIVE_PACK_INCOMPLETE;
}

/* Or -1. */
static int read_length(const unsigned char *digits)
{
	int length = 0;
	for (size_t i = 0; i < LENGTH_DIGITS; i++) {
		if (!isxdigit(digits[i]))
			return -1;
		length = length * 16 + hex_value(digits[i]);
	}
	return length == 0 || (length > LENGTH_DIGITS && length <= PACKET_BYTES_MAX) ? length : -1;
}

void receive_pack_read(struct pool *pool, struct receive_pack *push, struct cursor body)
{
	cursor_take(&body, push->scanned);
	while (push->status == RECEIVE_PACK_INCOMPLETE && body.left >= LENGTH_DIGITS) {
		int length = read_length(cursor_take(&body, LENGTH_DIGITS));
		size_t size = length > 0 ? (size_t)length - LENGTH_DIGITS : 0;
		if (size > body.left)
			return;
		push->scanned += LENGTH_DIGITS + size;
		if (push->scanned > RECEIVE_PACK_BYTES_MAX)
			push->status = RECEIVE_PACK_OVERSIZED;
		else if (length == 0)
			push->status = read_flush(push);
		else if (length < 0 || !read_packet(pool, push, cursor_split(&body, size)))
			push->status = RECEIVE_PACK_MALFORMED;
	}
}

static void put_packet(const char *lead, struct cursor bytes, struct text *out)
{
	text_printf(out, "%04zx%s", LENGTH_DIGITS + strlen(lead) + bytes.left, lead);
	text_add(out, (const char *)bytes.at, bytes.left);
}

void receive_pack_write_refusal(const struct receive_pack *push, const char *const *reasons,
				struct text *out)
{
	AUTO_TEXT struct text report = { 0 };
	put_packet("unpack ok", cursor_over("\n", 1), &report);
	for (size_t i = 0; i < push->count; i++) {
		AUTO_TEXT struct text line = { 0 };
		text_printf(&line, "%s %s\n", push->updates[i].ref, reasons[i]);
		put_packet("ng ", cursor_over(text_string(&line), line.size), &report);
		out->failed |= line.failed;
	}
	text_put(&report, FLUSH);
	out->failed |= report.failed;
	if (!push->wants_sideband) {
		text_put(out, text_string(&report));
		return;
	}
	for (struct cursor rest = cursor_over(text_string(&report), report.size); rest.left > 0;)
		put_packet(DATA_BAND, cursor_split(&rest, PACKET_BYTES_MAX - LENGTH_DIGITS - 1),
			   out);
	text_put(out, FLUSH);
}
