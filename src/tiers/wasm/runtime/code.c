/*
 * The code is hostile. Only the length of each instruction is worked out here: the engine validates
 * the copy. A mistake could misdirect a call, but only to what the module may call anyway.
 */
#include "tiers/wasm/runtime/code.h"

#define NUMBER_BYTES_MAX 10
#define OP_END 0x0b
#define ALIGNMENT_NAMES_MEMORY 0x40
#define TYPE_REFERENCE 0x64
#define TYPE_NULLABLE_REFERENCE 0x63
#define CATCH_ALL 2

/*
 * What follows each opcode: a number (n), a function index (f), a type (t), a memory argument
 * (m), a list of numbers (l) or of handlers (h), or 1, 4 or 8 bytes.
 */
static const struct opcode_range {
	uint8_t prefix;
	uint16_t first, last;
	const char *operands;
} OPCODES[] = {
	{ 0, 0x20, 0x26, "n" },
	{ 0, 0x41, 0x42, "n" },
	{ 0, 0x45, 0xc4, "" },
	{ 0, 0x28, 0x3e, "m" },
	{ 0, 0x00, 0x01, "" },
	{ 0, 0x02, 0x04, "t" },
	{ 0, 0x05, 0x05, "" },
	{ 0, 0x06, 0x06, "t" },
	{ 0, 0x07, 0x09, "n" },
	{ 0, 0x0a, 0x0b, "" },
	{ 0, 0x0c, 0x0d, "n" },
	{ 0, 0x0e, 0x0e, "ln" },
	{ 0, 0x0f, 0x0f, "" },
	{ 0, 0x10, 0x10, "f" },
	{ 0, 0x11, 0x11, "nn" },
	{ 0, 0x12, 0x12, "f" },
	{ 0, 0x13, 0x13, "nn" },
	{ 0, 0x18, 0x18, "n" },
	{ 0, 0x19, 0x1b, "" },
	{ 0, 0x1c, 0x1c, "nt" },
	{ 0, 0x1f, 0x1f, "th" },
	{ 0, 0x3f, 0x40, "n" },
	{ 0, 0x43, 0x43, "4" },
	{ 0, 0x44, 0x44, "8" },
	{ 0, 0xd0, 0xd0, "n" },
	{ 0, 0xd1, 0xd1, "" },
	{ 0, 0xd2, 0xd2, "f" },

	/* Saturating conversions, and bulk operations on memories and tables. */
	{ 0xfc, 0, 7, "" },
	{ 0xfc, 8, 8, "nn" },
	{ 0xfc, 9, 9, "n" },
	{ 0xfc, 10, 10, "nn" },
	{ 0xfc, 11, 11, "n" },
	{ 0xfc, 12, 12, "nn" },
	{ 0xfc, 13, 13, "n" },
	{ 0xfc, 14, 14, "nn" },
	{ 0xfc, 15, 17, "n" },

	/* Vectors. */
	{ 0xfd, 0, 11, "m" },
	{ 0xfd, 12, 13, "88" },
	{ 0xfd, 14, 20, "" },
	{ 0xfd, 21, 34, "1" },
	{ 0xfd, 35, 83, "" },
	{ 0xfd, 84, 91, "m1" },
	{ 0xfd, 92, 93, "m" },
	{ 0xfd, 94, 275, "" },

	/* Atomics. */
	{ 0xfe, 0, 2, "m" },
	{ 0xfe, 3, 3, "1" },
	{ 0xfe, 16, 78, "m" },
};

void wasm_put_byte(struct text *to, unsigned byte)
{
	text_put_number(to, byte, 1);
}

void wasm_put_number(struct text *to, uint64_t number)
{
	for (; number > 0x7f; number >>= 7)
		wasm_put_byte(to, 0x80 | (number & 0x7f));
	wasm_put_byte(to, (unsigned)number);
}

void wasm_put_sized(struct text *to, const void *bytes, size_t size)
{
	wasm_put_number(to, size);
	if (size > 0)
		text_add(to, bytes, size);
}

void wasm_copy_fail(struct wasm_copy *copy)
{
	copy->failed = true;
	copy->from.left = 0;
}

/* One that doesn't fit, as a constant may not, gives UINT32_MAX. */
uint32_t wasm_take_number(struct wasm_copy *copy)
{
	uint64_t number = 0;
	for (unsigned i = 0; i < NUMBER_BYTES_MAX && copy->from.left > 0; i++) {
		unsigned byte = (unsigned)cursor_next(&copy->from);
		number |= (uint64_t)(byte & 0x7f) << min_u64(UINT64_C(7) * i, 32);
		if (byte < 0x80)
			return (uint32_t)min_u64(number, UINT32_MAX);
	}
	wasm_copy_fail(copy);
	return 0;
}

struct cursor wasm_take_sized(struct wasm_copy *copy)
{
	uint32_t size = wasm_take_number(copy);
	if (size > copy->from.left)
		wasm_copy_fail(copy);
	return cursor_split(&copy->from, size);
}

void wasm_copy_bytes(struct wasm_copy *copy, size_t size)
{
	const unsigned char *bytes = cursor_take(&copy->from, size);
	if (bytes)
		text_add(copy->to, (const char *)bytes, size);
	else
		wasm_copy_fail(copy);
}

uint32_t wasm_copy_number(struct wasm_copy *copy)
{
	const unsigned char *start = copy->from.at;
	uint32_t number = wasm_take_number(copy);
	text_add(copy->to, (const char *)start, (size_t)(copy->from.at - start));
	return number;
}

void wasm_copy_type(struct wasm_copy *copy)
{
	int first = cursor_peek(&copy->from);
	if (first == TYPE_REFERENCE || first == TYPE_NULLABLE_REFERENCE)
		wasm_copy_bytes(copy, 1);
	wasm_copy_number(copy);
}

void wasm_copy_function_index(struct wasm_copy *copy)
{
	wasm_put_number(copy->to, (uint64_t)wasm_take_number(copy) + WASM_ENGINE_IMPORTS);
}

static void copy_operand(struct wasm_copy *copy, char kind)
{
	switch (kind) {
	case 'n':
		wasm_copy_number(copy);
		break;
	case 'f':
		wasm_copy_function_index(copy);
		break;
	case 't':
		wasm_copy_type(copy);
		break;
	case 'm':
		if (wasm_copy_number(copy) & ALIGNMENT_NAMES_MEMORY)
			wasm_copy_number(copy);
		wasm_copy_number(copy);
		break;
	case 'l':
	case 'h':
		for (uint32_t left = wasm_copy_number(copy); left > 0 && !copy->failed; left--) {
			if (kind == 'h' && wasm_copy_number(copy) < CATCH_ALL)
				wasm_copy_number(copy);
			wasm_copy_number(copy);
		}
		break;
	default:
		wasm_copy_bytes(copy, (size_t)(kind - '0'));
	}
}

/* Returns its first byte. */
static int copy_instruction(struct wasm_copy *copy)
{
	int first = cursor_peek(&copy->from);
	wasm_copy_bytes(copy, 1);
	int prefix = first >= 0xfc ? first : 0;
	uint32_t code = prefix ? wasm_copy_number(copy) : (uint32_t)first;
	for (const struct opcode_range *range = OPCODES; range < OPCODES + COUNT_OF(OPCODES);
	     range++) {
		if (range->prefix != prefix || code < range->first || code > range->last)
			continue;
		for (const char *kind = range->operands; *kind; kind++)
			copy_operand(copy, *kind);
		return first;
	}
	wasm_copy_fail(copy);
	return first;
}

void wasm_copy_expression(struct wasm_copy *copy)
{
	while (copy_instruction(copy) != OP_END && !copy->failed)
		continue;
}

void wasm_copy_body(struct wasm_copy *copy)
{
	AUTO_TEXT struct text text = { 0 };
	struct wasm_copy body = { wasm_take_sized(copy), &text };
	for (uint32_t left = wasm_copy_number(&body); left > 0 && !body.failed; left--) {
		wasm_copy_number(&body);
		wasm_copy_type(&body);
	}
	while (body.from.left > 0)
		copy_instruction(&body);
	if (body.failed)
		wasm_copy_fail(copy);
	wasm_put_sized(copy->to, text.data, text.size);
	copy->to->failed |= text.failed;
}
