#include "rootfs/system_copy/settings.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/path.h"

#define MD5_DIGITS 32
#define TOKEN_WITH_DIGITS_MIN 12
#define TOKEN_WITH_CAPITALS_MIN 16
#define TOKEN_MIN 24
#define BLANKS " \t\r\n"
#define LEFT_OUT "# hutch left out a source that is not on the web, or may hold a credential.\n"

/* A copy for strsep() to cut up; or NULL, which it takes as the end. */
static char *scratch_copy(struct pool *pool, const char *string)
{
	char *copy = pool_alloc(pool, strlen(string) + 1);
	return copy ? memcpy(copy, string, strlen(string) + 1) : NULL;
}

static char *next_line(char **rest)
{
	return *rest && **rest ? strsep(rest, "\n") : NULL;
}

void system_text_conffiles(struct pool *pool, const char *status, struct strings *paths,
			   struct strings *digests)
{
	bool is_within = false;
	for (char *rest = scratch_copy(pool, status), *line; (line = next_line(&rest));) {
		if (line[0] != ' ')
			is_within = same(line, "Conffiles:");
		char *digest = is_within && line[0] == ' ' ? strrchr(line + 1, ' ') : NULL;
		if (!digest || strlen(digest + 1) != MD5_DIGITS)
			continue;
		*digest++ = '\0';
		if (path_is_clean(line + 1)) {
			strings_add(pool, paths, line + 1);
			strings_add(pool, digests, digest);
		}
	}
}

static bool has_login_in_address(const char *line)
{
	for (const char *at = line; (at = strstr(at, "://"));) {
		at += strlen("://");
		at += strcspn(at, "/@" BLANKS);
		if (*at == '@')
			return true;
	}
	return false;
}

static bool seems_secret(const char *line)
{
	static const char *const WORDS[] = { "pass",   "passwd", "password", "pw",
					     "secret", "token",  "key" };
	for (const char *sign = line; (sign = strpbrk(sign, "=:")); sign++) {
		const char *end = sign;
		while (end > line && strchr(" \t\"'", end[-1]))
			end--;
		for (size_t i = 0; i < COUNT_OF(WORDS); i++) {
			size_t size = strlen(WORDS[i]);
			if ((size_t)(end - line) >= size &&
			    strncasecmp(end - size, WORDS[i], size) == 0)
				return true;
		}
	}
	return has_login_in_address(line);
}

const char *system_text_vet(struct pool *pool, const char *settings)
{
	AUTO_TEXT struct text kept = { 0 };
	for (char *rest = scratch_copy(pool, settings), *line; (line = next_line(&rest));) {
		if (!seems_secret(line))
			text_printf(&kept, "%s\n", line);
		else if (line[strspn(line, BLANKS)] != '#')
			return NULL;
	}
	return pool_text(pool, &kept);
}

bool system_text_has_token(const char *text)
{
	size_t size = 0, digits = 0, capitals = 0;
	for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
		size = isalnum(*at) ? size + 1 : 0;
		digits = size > 0 ? digits + (isdigit(*at) != 0) : 0;
		capitals = size > 0 ? capitals + (isupper(*at) != 0) : 0;
		if (size >= TOKEN_MIN || (digits > 0 && size >= TOKEN_WITH_DIGITS_MIN) ||
		    (capitals > 0 && size >= TOKEN_WITH_CAPITALS_MIN))
			return true;
	}
	return false;
}

/* How apt begins the names of an address's lists; or NULL if the address is not to be kept. */
static const char *list_prefix(struct pool *pool, const char *address)
{
	const char *plain = after_prefix(address, "mirror+") ?: address;
	const char *place = after_prefix(plain, "http://") ?: after_prefix(plain, "https://");
	if (after_prefix(address, "mirror+file:") && strstr(address, "/etc/apt/"))
		place = strstr(address, "/etc/apt/");
	if (!place || strpbrk(address, "@?") || system_text_has_token(address))
		return NULL;
	char *prefix = scratch_copy(pool, place);
	for (char *at = prefix; at && *at; at++)
		if (*at == '/')
			*at = '_';
		else if (!isalnum((unsigned char)*at) && !strchr(".-:", *at))
			at[0] = at[1] = '\0';
	return prefix;
}

static void judge_source(struct pool *pool, const char *source, const char *end, struct text *kept,
			 struct strings *lists)
{
	struct strings prefixes = { 0 };
	bool is_fit = true;
	for (char *rest = scratch_copy(pool, source), *word; (word = strsep(&rest, BLANKS));) {
		if (!strstr(word, ":/") && !strchr(word, '@'))
			continue;
		const char *prefix = list_prefix(pool, word);
		is_fit &= prefix != NULL;
		strings_add(pool, &prefixes, prefix);
	}
	is_fit &= prefixes.count > 0 && !strstr(source, "cdrom:");
	for (size_t i = 0; is_fit && i < prefixes.count; i++)
		strings_add(pool, lists, prefixes.items[i]);
	if (source[strspn(source, BLANKS)])
		text_printf(kept, "%s%s", is_fit ? source : LEFT_OUT, end);
}

const char *system_text_sources(struct pool *pool, const char *sources, bool has_paragraphs,
				struct strings *lists)
{
	AUTO_TEXT struct text kept = { 0 }, source = { 0 };
	for (char *rest = scratch_copy(pool, sources); rest;) {
		char *line = strsep(&rest, "\n");
		bool is_blank = !line[strspn(line, BLANKS)];
		line[strcspn(line, "#")] = '\0';
		if (line[strspn(line, BLANKS)])
			text_printf(&source, "%s\n", line);
		if (has_paragraphs && !is_blank && rest)
			continue;
		judge_source(pool, text_string(&source), has_paragraphs ? "\n" : "", &kept, lists);
		pool->failed |= source.failed;
		text_free(&source);
	}
	return pool_text(pool, &kept);
}

/* Cuts up a line of passwd or group, and says whether it is whole and the system's. */
static bool read_entry(char *line, char **fields, size_t count)
{
	for (size_t i = 0; i < count; i++)
		fields[i] = strsep(&line, ":");
	if (!fields[count - 1] || line)
		return false;
	char *end;
	return is_system_id(strtoull(fields[2], &end, 10)) &&
	       isdigit((unsigned char)fields[2][0]) && !*end;
}

static void keep_groups(struct pool *pool, const char *group, const json_t *users,
			struct system_accounts *accounts)
{
	enum {
		NAME,
		PASSWORD,
		GID,
		MEMBERS,
		FIELDS
	};
	AUTO_TEXT struct text shown = { 0 }, shadow = { 0 };
	for (char *rest = scratch_copy(pool, group), *line, *fields[FIELDS];
	     (line = next_line(&rest));) {
		if (!read_entry(line, fields, FIELDS))
			continue;
		AUTO_TEXT struct text members = { 0 };
		for (const char *name; (name = strsep(&fields[MEMBERS], ","));)
			if (json_object_get(users, name))
				text_printf(&members, "%s%s", members.size > 0 ? "," : "", name);
		const char *list = pool_text(pool, &members);
		text_printf(&shown, "%s:x:%s:%s\n", fields[NAME], fields[GID], list);
		text_printf(&shadow, "%s:*::%s\n", fields[NAME], list);
		if (same(fields[NAME], "shadow"))
			accounts->shadow_gid = (uint32_t)strtoul(fields[GID], NULL, 10);
	}
	accounts->group = pool_text(pool, &shown);
	accounts->gshadow = pool_text(pool, &shadow);
}

struct system_accounts system_text_accounts(struct pool *pool, const char *passwd,
					    const char *group)
{
	enum {
		NAME,
		PASSWORD,
		UID,
		GID,
		COMMENT,
		HOME,
		SHELL,
		FIELDS
	};
	AUTO_TEXT struct text shown = { 0 }, shadow = { 0 };
	json_t *users = json_object();
	for (char *rest = scratch_copy(pool, passwd), *line, *fields[FIELDS];
	     (line = next_line(&rest));) {
		if (!read_entry(line, fields, FIELDS))
			continue;
		pool->failed |= json_object_set_new_nocheck(users, fields[NAME], json_true()) < 0;
		text_printf(&shown, "%s:x:%s:%s:%s:%s:%s\n", fields[NAME], fields[UID], fields[GID],
			    fields[COMMENT], fields[HOME], fields[SHELL]);
		text_printf(&shadow, "%s:*:::::::\n", fields[NAME]);
	}
	struct system_accounts accounts = { pool_text(pool, &shown), pool_text(pool, &shadow) };
	keep_groups(pool, group, users, &accounts);
	json_decref(users);
	return accounts;
}
