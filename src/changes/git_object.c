#include "changes/git_object.h"

#include <ctype.h>
#include <sha1.h>
#include <stdio.h>
#include <sys/stat.h>

#define MODE_DIGITS_MAX 7

void object_free(struct object *object)
{
	text_free(&object->content);
}

static bool take_id(struct cursor *in, struct object_id *id)
{
	const unsigned char *digits = cursor_take(in, OBJECT_ID_DIGITS);
	for (size_t i = 0; digits && i < sizeof(id->bytes); i++) {
		int high = digits[2 * i], low = digits[2 * i + 1];
		if (!isxdigit(high) || !isxdigit(low))
			return false;
		id->bytes[i] = (unsigned char)(hex_value(high) << 4 | hex_value(low));
	}
	return digits != NULL;
}

bool object_id_parse(const char *hash, struct object_id *id)
{
	struct cursor in = cursor_over(hash, hash ? strlen(hash) : 0);
	return take_id(&in, id) && in.left == 0;
}

struct object_hex object_id_hex(struct object_id id)
{
	static const char DIGITS[] = "0123456789abcdef";
	struct object_hex hex = { 0 };
	for (size_t i = 0; i < sizeof(id.bytes); i++) {
		hex.text[2 * i] = DIGITS[id.bytes[i] >> 4];
		hex.text[2 * i + 1] = DIGITS[id.bytes[i] & 0xf];
	}
	return hex;
}

struct object_id object_hash(enum object_type type, const struct text *content)
{
	static const char *const NAMES[] = { "", "commit", "tree", "blob", "tag" };
	char header[32];
	int size = snprintf(header, sizeof(header), "%s %zu", NAMES[type], content->size);
	struct object_id id;
	SHA1_CTX context;
	SHA1Init(&context);
	SHA1Update(&context, (const uint8_t *)header, (size_t)size + 1);
	SHA1Update(&context, (const uint8_t *)text_string(content), content->size);
	SHA1Final(id.bytes, &context);
	return id;
}

mode_t object_file_mode(mode_t mode)
{
	if (S_ISREG(mode))
		return S_IFREG | (mode & S_IXUSR ? 0755 : 0644);
	return S_ISLNK(mode) ? S_IFLNK : 0;
}

/* Reads a line of the form "NAME HASH". */
static bool take_header(struct cursor *in, const char *name, struct object_id *id)
{
	return cursor_skip(in, name) && take_id(in, id) && cursor_skip(in, "\n");
}

/* What follows the headers. */
static const char *find_message(const char *text)
{
	const char *gap = strstr(text, "\n\n");
	return gap ? gap + strspn(gap, "\n") : "";
}

static const char *copy_trimmed(struct pool *pool, const char *start, const char *end)
{
	while (start < end && isspace((unsigned char)start[0]))
		start++;
	while (start < end && isspace((unsigned char)end[-1]))
		end--;
	return pool_copy(pool, start, (size_t)(end - start));
}

/* The subject is the first paragraph, on one line. */
static void split_message(struct pool *pool, const char *message, struct commit *commit)
{
	const char *end = message + strlen(message), *gap = strstr(message, "\n\n") ?: end;
	AUTO_TEXT struct text subject = { 0 };
	text_put_replacing(&subject, copy_trimmed(pool, message, gap), "\n", " ", SIZE_MAX);
	commit->subject = pool_text(pool, &subject);
	commit->body = copy_trimmed(pool, gap, end);
}

/* As for git, only the parents that follow the tree at once count. */
bool object_parse_commit(struct pool *pool, const struct object *object, struct commit *commit)
{
	const char *text = text_string(&object->content);
	struct cursor in = cursor_over(text, object->content.size);
	*commit = (struct commit){ 0 };
	if (object->type != OBJECT_COMMIT || !take_header(&in, "tree ", &commit->tree))
		return false;
	while (!cursor_skip(&in, "author ")) {
		struct object_id parent;
		if (!take_header(&in, "parent ", &parent))
			return false;
		strings_add(pool, &commit->parents, pool_string(pool, object_id_hex(parent).text));
	}
	const char *author = (const char *)in.at;
	const char *last = memrchr(author, '>', strcspn(author, "\n"));
	if (!last)
		return false;
	commit->author = copy_trimmed(pool, author, last + 1);
	split_message(pool, find_message(author), commit);
	return !pool->failed;
}

bool object_parse_tag(const struct object *object, struct object_id *target, const char **message)
{
	const char *text = text_string(&object->content);
	struct cursor in = cursor_over(text, object->content.size);
	*message = find_message(text);
	return object->type == OBJECT_TAG && take_header(&in, "object ", target);
}

bool object_next_in_tree(struct cursor *tree, struct tree_entry *next)
{
	*next = (struct tree_entry){ 0 };
	if (tree->left == 0)
		return true;
	mode_t mode = 0;
	for (int digits = 0; digits == 0 || !cursor_skip(tree, " "); digits++) {
		int digit = cursor_next(tree);
		if (digit < '0' || digit > '7' || digits == MODE_DIGITS_MAX)
			return false;
		mode = mode << 3 | (mode_t)(digit - '0');
	}
	size_t size = strnlen((const char *)tree->at, tree->left);
	const unsigned char *name = cursor_take(tree, size + 1);
	const unsigned char *id = cursor_take(tree, sizeof(next->entry.id.bytes));
	if (size == 0 || !name || !id)
		return false;
	next->name = (const char *)name;
	memcpy(next->entry.id.bytes, id, sizeof(next->entry.id.bytes));

	/* Git takes any mode that it doesn't know for a submodule. */
	if (S_ISDIR(mode))
		next->entry.mode = S_IFDIR;
	else
		next->entry.mode = object_file_mode(mode) ?: GITINDEX_MODE_SUBMODULE;
	return true;
}

static int sorting_byte(const struct tree_entry *entry, size_t at)
{
	if (!entry->name[at] && S_ISDIR(entry->entry.mode))
		return '/';
	return (unsigned char)entry->name[at];
}

int object_compare_names(const struct tree_entry *one, const struct tree_entry *other)
{
	size_t at = 0;
	while (one->name[at] && one->name[at] == other->name[at])
		at++;
	int order = sorting_byte(one, at) - sorting_byte(other, at);

	/* A forged name can have a slash in it. */
	return order ?: strcmp(one->name, other->name);
}
