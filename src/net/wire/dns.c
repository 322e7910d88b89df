#include "net/wire/dns.h"

#include "base/cursor.h"

#define HEADER_BYTES 12
#define FLAG_REPLY 0x8000U
#define FLAG_OPCODE 0x7800U
#define FLAG_AUTHORITATIVE 0x0400U
#define FLAG_TRUNCATED 0x0200U
#define FLAG_WANTS_RECURSION 0x0100U
#define FLAG_OFFERS_RECURSION 0x0080U
#define FLAG_CODE 0x000fU
#define POINTER 0xc0U
#define POINTER_TO_QUESTION (POINTER << 8 | HEADER_BYTES)
#define CLASS_INTERNET 1
#define TYPE_OPT 41
#define TTL_S 60

/* A query has no use for compression, so a pointer is refused like any overlong label. */
static enum dns_code read_name(struct cursor *cursor, struct host *host)
{
	char name[HOST_NAME_BYTES_MAX + 1];
	size_t size = 0;
	bool has_inner_dot = false;
	for (int length; (length = cursor_next(cursor)) != 0;) {
		const unsigned char *label =
			length > 0 ? cursor_take(cursor, (size_t)length) : NULL;
		if (!label || length > HOST_LABEL_BYTES_MAX ||
		    (size_t)length >= sizeof(name) - size)
			return DNS_MALFORMED;
		has_inner_dot |= memchr(label, '.', (size_t)length) != NULL;
		memcpy(name + size, label, (size_t)length);
		size += (size_t)length;
		name[size++] = '.';
	}
	return size > 0 && !has_inner_dot && host_parse(name, size, host) ? DNS_OK
									  : DNS_NO_SUCH_NAME;
}

/* EDNS says in a record after the question how large a reply may be. */
static size_t read_room(struct cursor *cursor)
{
	uint32_t type, size;
	if (cursor_next(cursor) != 0 || !cursor_number(cursor, 2, &type) || type != TYPE_OPT ||
	    !cursor_number(cursor, 2, &size))
		return DNS_PACKET_BYTES_MAX;
	return min_u64(max_u64(size, DNS_PACKET_BYTES_MAX), DNS_REPLY_BYTES_MAX);
}

enum dns_code dns_read(const void *packet, size_t size, struct dns_query *query)
{
	*query = (struct dns_query){ 0 };
	struct cursor cursor = cursor_over(packet, size);
	uint32_t id, flags, questions, type, class;
	if (!cursor_number(&cursor, 2, &id) || !cursor_number(&cursor, 2, &flags) ||
	    !cursor_number(&cursor, 2, &questions) || !cursor_take(&cursor, 6) ||
	    (flags & FLAG_REPLY))
		return DNS_IGNORE;
	query->id = (uint16_t)id;
	query->flags = (uint16_t)flags;
	if (flags & FLAG_OPCODE)
		return DNS_NOT_IMPLEMENTED;
	if (questions != 1 || size > DNS_PACKET_BYTES_MAX)
		return DNS_MALFORMED;

	const unsigned char *question = cursor.at;
	enum dns_code code = read_name(&cursor, &query->host);
	if (code == DNS_MALFORMED || !cursor_number(&cursor, 2, &type) ||
	    !cursor_number(&cursor, 2, &class))
		return DNS_MALFORMED;
	query->type = (uint16_t)type;
	query->question = question;
	query->question_size = (size_t)(cursor.at - question);
	query->room = read_room(&cursor);
	return class == CLASS_INTERNET ? code : DNS_NOT_IMPLEMENTED;
}

static unsigned char *put_pairs(unsigned char *at, const unsigned *values, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		*at++ = (unsigned char)(values[i] >> 8);
		*at++ = (unsigned char)values[i];
	}
	return at;
}

/* Writes all that comes before the answers. `flags` include the code. */
static unsigned char *put_head(const struct dns_query *query, unsigned flags, unsigned answer_count,
			       unsigned char *at)
{
	flags |= FLAG_REPLY | FLAG_AUTHORITATIVE | FLAG_OFFERS_RECURSION |
		 (query->flags & (FLAG_OPCODE | FLAG_WANTS_RECURSION));
	const unsigned header[] = { query->id, flags, query->question != NULL, answer_count, 0, 0 };
	at = put_pairs(at, header, COUNT_OF(header));
	return query->question ? mempcpy(at, query->question, query->question_size) : at;
}

size_t dns_reply(const struct dns_query *query, enum dns_code code, const struct address *answer,
		 unsigned char reply[DNS_PACKET_BYTES_MAX])
{
	unsigned char *at = put_head(query, (unsigned)code, answer != NULL, reply);
	if (!answer)
		return (size_t)(at - reply);

	unsigned size = sizeof(answer->bytes) - ADDRESS_V4_AT;
	const unsigned record[] = {
		POINTER_TO_QUESTION, query->type, CLASS_INTERNET, 0, TTL_S, size
	};
	at = mempcpy(put_pairs(at, record, COUNT_OF(record)), answer->bytes + ADDRESS_V4_AT, size);
	return (size_t)(at - reply);
}

static bool skip_name(struct cursor *cursor)
{
	for (int length; (length = cursor_next(cursor)) != 0;) {
		if (length >= (int)POINTER)
			return cursor_next(cursor) >= 0;
		if (length < 0 || length > HOST_LABEL_BYTES_MAX ||
		    !cursor_take(cursor, (size_t)length))
			return false;
	}
	return true;
}

/* The type, the class and the time to live come between the name and the data's size. */
static bool skip_record(struct cursor *cursor)
{
	uint32_t size;
	return skip_name(cursor) && cursor_take(cursor, 8) && cursor_number(cursor, 2, &size) &&
	       cursor_take(cursor, size);
}

/* The answers keep their place in the packet, so the pointers in their names still hold. The later
 * sections are left out, since they give real addresses. */
size_t dns_relay(const struct dns_query *query, const void *outer, size_t outer_size,
		 unsigned char reply[DNS_REPLY_BYTES_MAX])
{
	struct cursor cursor = cursor_over(outer, outer_size);
	uint32_t flags = 0, questions = 0, count = 0;
	bool is_whole = cursor_take(&cursor, 2) && cursor_number(&cursor, 2, &flags) &&
			cursor_number(&cursor, 2, &questions) &&
			cursor_number(&cursor, 2, &count) && cursor_take(&cursor, 4) &&
			questions == 1 && skip_name(&cursor) && cursor_take(&cursor, 4) &&
			outer_size - cursor.left == HEADER_BYTES + query->question_size;
	const unsigned char *answers = cursor.at;
	for (uint32_t i = 0; is_whole && i < count; i++)
		is_whole = skip_record(&cursor);
	if (!is_whole)
		return dns_reply(query, DNS_SERVER_FAILED, NULL, reply);
	if (outer_size - cursor.left > query->room)
		return (size_t)(put_head(query, FLAG_TRUNCATED, 0, reply) - reply);
	unsigned char *at = put_head(query, flags & (FLAG_CODE | FLAG_TRUNCATED), count, reply);
	at = mempcpy(at, answers, (size_t)(cursor.at - answers));
	return (size_t)(at - reply);
}
