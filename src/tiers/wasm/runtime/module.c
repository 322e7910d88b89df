/*
 * The module is hostile. Each of its imports becomes a stub, and the copy imports just two of the
 * engine's calls, to read and to write. So the engine's own files, sockets and packages are out of
 * its reach. Custom sections are left out, since some would ask the engine for more.
 */
#include "tiers/wasm/runtime/module.h"

#include "tiers/wasm/runtime/code.h"
#include "tiers/wasm/runtime/wasi.h"

#define WASI "wasi_snapshot_preview1"
#define OWN_START "hutch:start"
#define NAME_SHOWN_MAX 64
#define KIND_FUNCTION 0
#define KIND_MEMORY 2
#define TYPE_FUNCTION 0x60
#define TYPE_I64 0x7e
#define TYPE_I32 0x7f

enum section {
	SECTION_CUSTOM = 0,
	SECTION_TYPE = 1,
	SECTION_IMPORT = 2,
	SECTION_FUNCTION = 3,
	SECTION_GLOBAL = 6,
	SECTION_EXPORT = 7,
	SECTION_START = 8,
	SECTION_ELEMENT = 9,
	SECTION_CODE = 10,
	SECTION_COUNT = 14,
};

/* The bits of an element segment's kind. */
enum {
	IS_PASSIVE = 1,
	NAMES_TABLE = 2,
	HAS_EXPRESSIONS = 4
};

struct module {
	struct cursor sections[SECTION_COUNT];
	uint8_t order[SECTION_COUNT];    /* as they came; ends with 0 */
	uint8_t calls[WASM_IMPORTS_MAX]; /* for each import, its number for wasi_function() */
	uint32_t import_count;
	uint32_t first_type; /* of ours: the stubs', the helpers', and the two imports' */
	uint32_t first_helper;
	uint32_t start; /* 0 until it is found */
	bool exports_memory;
};

static bool name_is(struct cursor name, const char *text)
{
	return cursor_skip(&name, text) && name.left == 0;
}

static int refuse_as_damaged(struct error *err)
{
	return refuse(err, "it is damaged, or uses a part of WebAssembly that hutch doesn't know");
}

static int find_sections(struct module *module, struct cursor bytes, struct error *err)
{
	struct wasm_copy all = { bytes };
	const unsigned char *magic = cursor_take(&all.from, WASM_MAGIC_BYTES);
	if (!magic || memcmp(magic, WASM_MAGIC, WASM_MAGIC_BYTES / 2) != 0)
		return refuse(err, "it is not a WebAssembly module");
	if (memcmp(magic, WASM_MAGIC, WASM_MAGIC_BYTES) != 0)
		return refuse(err, "it is a component, not a module. Build it for wasm32-wasip1");

	for (size_t count = 0; all.from.left > 0;) {
		int id = cursor_next(&all.from);
		struct cursor content = wasm_take_sized(&all);
		if (all.failed || id >= SECTION_COUNT || module->sections[id].at)
			return refuse_as_damaged(err);
		if (id != SECTION_CUSTOM) {
			module->sections[id] = content;
			module->order[count++] = (uint8_t)id;
		}
	}
	return 0;
}

static int read_imports(struct module *module, struct error *err)
{
	struct wasm_copy imports = { module->sections[SECTION_IMPORT] };
	module->import_count = imports.from.at ? wasm_take_number(&imports) : 0;
	if (module->import_count > WASM_IMPORTS_MAX)
		return refuse(err, "it has more than %d imports", WASM_IMPORTS_MAX);

	for (size_t i = 0; i < module->import_count; i++) {
		struct cursor from = wasm_take_sized(&imports), name = wasm_take_sized(&imports);
		bool is_call = wasm_take_number(&imports) == KIND_FUNCTION && name_is(from, WASI);
		wasm_take_number(&imports);
		if (imports.failed)
			break;

		uint8_t call = 0;
		while (wasi_function(call) && !name_is(name, wasi_function(call)->name))
			call++;
		if (!is_call || !wasi_function(call))
			return refuse(err,
				      "it imports %.*s.%.*s, which is no part of WASI preview 1",
				      (int)min_u64(from.left, NAME_SHOWN_MAX), from.at,
				      (int)min_u64(name.left, NAME_SHOWN_MAX), name.at);
		module->calls[i] = call;
	}
	return imports.failed || imports.from.left > 0 ? refuse_as_damaged(err) : 0;
}

static void put_type(struct text *to, const char *signature)
{
	wasm_put_byte(to, TYPE_FUNCTION);
	for (int part = 0; part < 2; part++) {
		size_t count = strcspn(signature, ":");
		wasm_put_number(to, count);
		for (size_t i = 0; i < count; i++)
			wasm_put_byte(to, signature[i] == 'I' ? TYPE_I64 : TYPE_I32);
		signature += count + 1;
	}
}

/* Copies a count, with the stubs, the helpers and `more` on top. Returns the old one. */
static uint32_t raise_count(const struct module *module, struct wasm_copy *copy, unsigned more)
{
	uint32_t count = wasm_take_number(copy);
	wasm_put_number(copy->to,
			(uint64_t)count + module->import_count + WASM_HELPER_COUNT + more);
	return count;
}

/* A stub has the type that WASI gives it, so the engine rejects a module that expects another. */
static void copy_types(struct module *module, struct wasm_copy *copy)
{
	module->first_type = raise_count(module, copy, 1);
	wasm_copy_bytes(copy, copy->from.left);
	for (size_t i = 0; i < module->import_count; i++)
		put_type(copy->to, wasi_function(module->calls[i])->signature);
	for (size_t i = 0; i < WASM_HELPER_COUNT; i++)
		put_type(copy->to, WASM_HELPER_SIGNATURES[i]);
	put_type(copy->to, "iiii:i");
}

static void put_imports(const struct module *module, struct text *to)
{
	static const char *const NAMES[WASM_ENGINE_IMPORTS] = { "fd_read", "fd_write" };
	wasm_put_number(to, WASM_ENGINE_IMPORTS);
	for (size_t i = 0; i < WASM_ENGINE_IMPORTS; i++) {
		wasm_put_sized(to, WASI, strlen(WASI));
		wasm_put_sized(to, NAMES[i], strlen(NAMES[i]));
		wasm_put_byte(to, KIND_FUNCTION);
		wasm_put_number(to, module->first_type + module->import_count + WASM_HELPER_COUNT);
	}
}

static void copy_functions(struct module *module, struct wasm_copy *copy)
{
	module->first_helper =
		WASM_ENGINE_IMPORTS + module->import_count + raise_count(module, copy, 0);
	for (size_t i = 0; i < module->import_count; i++)
		wasm_put_number(copy->to, module->first_type + i);
	wasm_copy_bytes(copy, copy->from.left);
	for (size_t i = 0; i < WASM_HELPER_COUNT; i++)
		wasm_put_number(copy->to, module->first_type + module->import_count + i);
}

static void copy_global(struct wasm_copy *copy)
{
	wasm_copy_type(copy);
	wasm_copy_bytes(copy, 1);
	wasm_copy_expression(copy);
}

static void copy_export(struct module *module, struct wasm_copy *copy)
{
	struct cursor name = wasm_take_sized(copy);
	wasm_put_sized(copy->to, name.at, name.left);
	uint32_t kind = wasm_copy_number(copy);
	if (kind != KIND_FUNCTION) {
		bool is_first_memory = wasm_copy_number(copy) == 0 && kind == KIND_MEMORY;
		module->exports_memory |= is_first_memory && name_is(name, "memory");
	} else if (name_is(name, "_start")) {
		module->start = wasm_take_number(copy) + WASM_ENGINE_IMPORTS;
		wasm_put_number(copy->to, module->first_helper + WASM_HELPER_START);
	} else {
		wasm_copy_function_index(copy);
	}
}

/* Code may refer to a function because it is exported, so the module's own start stays so. */
static void copy_exports(struct module *module, struct wasm_copy *copy)
{
	uint32_t left = wasm_take_number(copy);
	wasm_put_number(copy->to, (uint64_t)left + 1);
	for (; left > 0 && !copy->failed; left--)
		copy_export(module, copy);
	wasm_put_sized(copy->to, OWN_START, strlen(OWN_START));
	wasm_put_byte(copy->to, KIND_FUNCTION);
	wasm_put_number(copy->to, module->start);
}

static void copy_list(struct wasm_copy *copy, void (*copy_item)(struct wasm_copy *))
{
	for (uint32_t left = wasm_copy_number(copy); left > 0 && !copy->failed; left--)
		copy_item(copy);
}

static void copy_segment(struct wasm_copy *copy)
{
	uint32_t kind = wasm_copy_number(copy), mode = kind & (IS_PASSIVE | NAMES_TABLE);
	if (mode == NAMES_TABLE)
		wasm_copy_number(copy);
	if (!(mode & IS_PASSIVE))
		wasm_copy_expression(copy);
	if (mode)
		wasm_copy_type(copy);
	copy_list(copy, kind & HAS_EXPRESSIONS ? wasm_copy_expression : wasm_copy_function_index);
}

static void copy_code(const struct module *module, struct wasm_copy *copy)
{
	uint32_t count = raise_count(module, copy, 0);
	for (size_t i = 0; i < module->import_count; i++)
		wasm_put_stub(copy->to, module->calls[i],
			      wasi_function(module->calls[i])->signature, module->first_helper);
	for (; count > 0 && !copy->failed; count--)
		wasm_copy_body(copy);
	wasm_put_helpers(copy->to, module->first_helper, module->start);
}

static bool put_section(struct module *module, enum section id, struct text *to)
{
	AUTO_TEXT struct text content = { 0 };
	struct wasm_copy copy = { module->sections[id], &content };
	if (id == SECTION_TYPE)
		copy_types(module, &copy);
	else if (id == SECTION_IMPORT)
		put_imports(module, &content);
	else if (id == SECTION_FUNCTION)
		copy_functions(module, &copy);
	else if (id == SECTION_GLOBAL || id == SECTION_ELEMENT)
		copy_list(&copy, id == SECTION_GLOBAL ? copy_global : copy_segment);
	else if (id == SECTION_EXPORT)
		copy_exports(module, &copy);
	else if (id == SECTION_START)
		wasm_copy_function_index(&copy);
	else if (id == SECTION_CODE)
		copy_code(module, &copy);
	else
		wasm_copy_bytes(&copy, copy.from.left);

	wasm_put_byte(to, id);
	wasm_put_sized(to, content.data, content.size);
	to->failed |= content.failed;
	return !copy.failed && (copy.from.left == 0 || id == SECTION_IMPORT);
}

int wasm_module_rewrite(const void *bytes, size_t size, struct text *to, struct error *err)
{
	struct module module = { 0 };
	if (find_sections(&module, cursor_over(bytes, size), err) < 0 ||
	    read_imports(&module, err) < 0)
		return err->code;

	text_add(to, WASM_MAGIC, WASM_MAGIC_BYTES);
	for (const uint8_t *id = module.order; *id; id++) {
		if (*id != SECTION_IMPORT && !put_section(&module, *id, to))
			return refuse_as_damaged(err);
		if (*id == SECTION_TYPE)
			put_section(&module, SECTION_IMPORT, to);
	}
	if (!module.start || !module.exports_memory)
		return refuse(err, "it is not a WASI command, which exports _start and memory");
	if (module.order[0] != SECTION_TYPE || !module.sections[SECTION_CODE].at)
		return refuse_as_damaged(err);
	return to->failed ? fail(err, -ENOMEM, "rewrite it") : 0;
}
