#include "net/wire/dns.h"

#include "base/cursor.h"

#define HEADER_BYTES 12
#define FLAG_REPLY 0x8000U
#define FLAG_OPCODE 0x7800U
#define FLAG_AUTHORITATIVE 0x0400U
#define FLAG_WANTS_RECURSION 0x0100U
#define FLAG_OFFERS_RECURSION 0x0080U
#define POINTER_TO_QUESTION (0xc000U | HEADER_BYTES)
#define CLASS_INTERNET 1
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

size_t dns_reply(const struct dns_query *query, enum dns_code code, const struct address *answer,
		 unsigned char reply[DNS_PACKET_BYTES_MAX])
{
	unsigned flags = FLAG_REPLY | FLAG_AUTHORITATIVE | FLAG_OFFERS_RECURSION | (unsigned)code |
			 (query->flags & (FLAG_OPCODE | FLAG_WANTS_RECURSION));
	const unsigned header[] = {
		query->id, flags, query->question != NULL, answer != NULL, 0, 0
	};
	unsigned char *at = put_pairs(reply, header, COUNT_OF(header));
	if (query->question)
		at = mempcpy(at, query->question, query->question_size);
	if (!answer)
		return (size_t)(at - reply);

	unsigned size = sizeof(answer->bytes) - ADDRESS_V4_AT;
	const unsigned record[] = {
		POINTER_TO_QUESTION, query->type, CLASS_INTERNET, 0, TTL_S, size
	};
	at = mempcpy(put_pairs(at, record, COUNT_OF(record)), answer->bytes + ADDRESS_V4_AT, size);
	return (size_t)(at - reply);
}
