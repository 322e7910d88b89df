/*
 * The file is an SQLite database (https://sqlite.org/fileformat.html) of two pages: the schema, and
 * a table with a row for the certificate and one for the trust in it. Each column is a PKCS #11
 * attribute, named by its number. Writing that here spares every user NSS and SQLite.
 */
#include "net/nss.h"

#include <md5.h>
#include <sha1.h>

#define PAGE_BYTES 4096
#define LEAF_OF_TABLE 13
#define SERIAL_TYPE_BYTE 1
#define SERIAL_TYPE_BLOB 12
#define SERIAL_TYPE_TEXT 13

#define DER_INTEGER 0x02
#define DER_SEQUENCE 0x30
#define DER_VERSION 0xa0

#define TABLE "nssPublic"
#define BYTES(literal) cursor_over(literal, sizeof(literal) - 1)
#define BLOB(bytes)                                                                                \
	{                                                                                          \
		SERIAL_TYPE_BLOB, bytes                                                            \
	}
#define TEXT(bytes)                                                                                \
	{                                                                                          \
		SERIAL_TYPE_TEXT, bytes                                                            \
	}
#define BYTE(literal)                                                                              \
	{                                                                                          \
		SERIAL_TYPE_BYTE, BYTES(literal)                                                   \
	}

struct value {
	unsigned type; /* 0 for NULL */
	struct cursor bytes;
};

struct names {
	struct cursor serial, issuer, subject;
};

/* Moves past an element with that tag. Gives all of it in `whole`, and returns its content. */
static struct cursor der_take(struct cursor *in, int tag, struct cursor *whole)
{
	struct cursor rest = *in;
	uint32_t size;
	*whole = cursor_over("", 0);
	if (cursor_next(&rest) != tag || !cursor_number(&rest, 1, &size) ||
	    (size >= 0x80 && (size > 0x82 || !cursor_number(&rest, size - 0x80, &size))) ||
	    size > rest.left)
		return *whole;
	*whole = cursor_split(in, in->left - rest.left + size);
	return cursor_over(rest.at, size);
}

static bool read_names(struct cursor certificate, struct names *names)
{
	struct cursor unused, content = der_take(&certificate, DER_SEQUENCE, &unused);
	struct cursor fields = der_take(&content, DER_SEQUENCE, &unused);
	der_take(&fields, DER_VERSION, &unused);
	der_take(&fields, DER_INTEGER, &names->serial);
	der_take(&fields, DER_SEQUENCE, &unused); /* the signature's algorithm */
	der_take(&fields, DER_SEQUENCE, &names->issuer);
	der_take(&fields, DER_SEQUENCE, &unused); /* the validity */
	der_take(&fields, DER_SEQUENCE, &names->subject);
	return names->serial.left > 0 && names->subject.left > 0;
}

/* For numbers below 2^14. */
static void put_varint(struct text *out, size_t number)
{
	if (number >= 0x80)
		text_put_number(out, 0x80 | number >> 7, 1);
	text_put_number(out, number & 0x7f, 1);
}

static void put_text(struct text *out, const struct text *text)
{
	text_add(out, text_string(text), text->size);
	out->failed |= text->failed;
}

static void put_cell(struct text *out, size_t row, const struct value *values, size_t count)
{
	AUTO_TEXT struct text types = { 0 }, body = { 0 };
	for (const struct value *value = values; value < values + count; value++) {
		put_varint(&types,
			   value->type +
				   (value->type < SERIAL_TYPE_BLOB ? 0 : 2 * value->bytes.left));
		if (value->type)
			text_add(&body, (const char *)value->bytes.at, value->bytes.left);
	}
	put_varint(out, 1 + types.size + body.size);
	put_varint(out, row);
	put_varint(out, 1 + types.size);
	put_text(out, &types);
	put_text(out, &body);
}

/* Fills the rest of the page that `out` has reached. The cells lie at its end. */
static void put_leaf(struct text *out, const struct text *cells, size_t count)
{
	size_t end = (out->size / PAGE_BYTES + 1) * PAGE_BYTES, start = PAGE_BYTES;
	for (size_t i = 0; i < count; i++)
		start -= cells[i].size;
	text_put_number(out, LEAF_OF_TABLE, 1);
	text_put_number(out, 0, 2); /* no block is free */
	text_put_number(out, count, 2);
	text_put_number(out, start, 2);
	text_put_number(out, 0, 1);
	for (size_t i = 0, at = start; i < count; at += cells[i++].size)
		text_put_number(out, at, 2);
	while (out->size < end - PAGE_BYTES + start && !out->failed)
		text_put_number(out, 0, 1);
	for (size_t i = 0; i < count; i++)
		put_text(out, &cells[i]);
}

static void put_first_page(struct text *out, const struct text *sql)
{
	/* From offset 24: changes, pages, two for the free list, the schema's cookie and format,
	 * two defaults, and UTF-8. */
	static const uint32_t WORDS[19] = { 1, 2, 0, 0, 1, 4, 0, 0, 1 };
	text_add(out, "SQLite format 3", sizeof("SQLite format 3"));
	text_put_number(out, PAGE_BYTES, 2);
	text_add(out, "\1\1\0\x40\x20\x20", 6); /* the same in every file with a journal */
	for (size_t i = 0; i < COUNT_OF(WORDS); i++)
		text_put_number(out, WORDS[i], 4);

	const struct value row[] = { TEXT(BYTES("table")), TEXT(BYTES(TABLE)), TEXT(BYTES(TABLE)),
				     BYTE("\2"), TEXT(cursor_over(text_string(sql), sql->size)) };
	AUTO_TEXT struct text cell = { .failed = sql->failed };
	put_cell(&cell, 1, row, COUNT_OF(row));
	put_leaf(out, &cell, 1);
}

bool nss_write_database(struct cursor certificate, struct text *out)
{
	struct names names;
	if (certificate.left > NSS_CERTIFICATE_BYTES_MAX || !read_names(certificate, &names))
		return false;
	uint8_t sha1[SHA1_DIGEST_LENGTH], md5[MD5_DIGEST_LENGTH];
	SHA1_CTX sha1_state;
	SHA1Init(&sha1_state);
	SHA1Update(&sha1_state, certificate.at, certificate.left);
	SHA1Final(sha1, &sha1_state);
	MD5_CTX md5_state;
	MD5Init(&md5_state);
	MD5Update(&md5_state, certificate.at, certificate.left);
	MD5Final(md5, &md5_state);

	const struct value yes = BLOB(BYTES("\1")), no = BLOB(BYTES("\0")), none = { 0 };
	const struct value label = BLOB(BYTES("hutch sandbox"));
	const struct value trusted = BLOB(BYTES("\xce\x53\x43\x52"));
	const struct value unsaid = BLOB(BYTES("\xce\x53\x43\x53"));
	const struct value hash = BLOB(cursor_over(sha1, sizeof(sha1)));
	const struct {
		const char *name;
		struct value rows[2];
	} columns[] = {
		{ "id", { BYTE("\1"), BYTE("\2") } },
		{ "a0", { BLOB(BYTES("\0\0\0\1")), BLOB(BYTES("\xce\x53\x43\x53")) } }, /* class */
		{ "a1", { yes, yes } },                                                 /* token */
		{ "a2", { no, no } }, /* private */
		{ "a3", { label, label } },
		{ "a11", { BLOB(certificate), none } },
		{ "a80", { BLOB(BYTES("\0\0\0\0")), none } }, /* X.509 */
		{ "a81", { BLOB(names.issuer), BLOB(names.issuer) } },
		{ "a82", { BLOB(names.serial), BLOB(names.serial) } },
		{ "a101", { BLOB(names.subject), none } },
		{ "a102", { hash, none } },         /* its id */
		{ "ace534352", { none, none } },    /* a mail address, which NSS asks for */
		{ "ace536358", { none, trusted } }, /* for servers */
		{ "ace536359", { none, unsaid } },  /* for clients */
		{ "ace53635a", { none, unsaid } },  /* for code */
		{ "ace53635b", { none, unsaid } },  /* for mail */
		{ "ace536360", { none, no } },      /* step-up */
		{ "ace5363b4", { none, hash } },
		{ "ace5363b5", { none, BLOB(cursor_over(md5, sizeof(md5))) } },
	};

	AUTO_TEXT struct text sql = { 0 }, first = { 0 }, second = { 0 };
	struct value rows[2][COUNT_OF(columns)];
	for (size_t i = 0; i < COUNT_OF(columns); i++) {
		text_printf(&sql, "%s%s", i == 0 ? "CREATE TABLE " TABLE " (" : ", ",
			    columns[i].name);
		rows[0][i] = columns[i].rows[0];
		rows[1][i] = columns[i].rows[1];
	}
	text_put(&sql, ")");
	put_cell(&first, 1, rows[0], COUNT_OF(columns));
	put_cell(&second, 2, rows[1], COUNT_OF(columns));
	put_first_page(out, &sql);
	put_leaf(out, (struct text[]){ first, second }, 2);
	return true;
}
