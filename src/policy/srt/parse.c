/* The keys are those of srt 0.0.78. One that isn't known may forbid something, so it is refused. */
#include "policy/srt/parse.h"

#include "base/json.h"
#include "base/suggest.h"
#include "policy/definition/parse.h"
#include "policy/envfile.h"
#include "policy/srt/rule.h"

#define BOM "\xef\xbb\xbf"

struct reader {
	struct pool *pool;
	const char *name;
	struct setting_list *settings;
	struct srt_terms *terms;
	size_t value_count;
	struct error *err;
};

/* A key as it was found. */
struct entry {
	const struct key *key;
	const char *origin;
	json_t *value;
};

struct key {
	const char *path;
	int (*read)(struct reader *in, struct entry entry);
	bool is_list;       /* `read` gets each item */
	const char *detail; /* the option that it becomes, or why it becomes none */
};

static int read_section(struct reader *in, struct entry entry);

static int refuse_shape(struct reader *in, struct entry entry, const char *wanted)
{
	return refuse(in->err, "%s: expected %s", entry.origin, wanted);
}

static const char *take_text(struct reader *in, struct entry entry)
{
	const char *text = json_string_value(entry.value);
	if (!text || !text[0]) {
		refuse_shape(in, entry, "a string that is not empty");
		return NULL;
	}
	for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
		if (*at < ' ' || *at == 0x7f) {
			refuse_shape(in, entry, "a string with no line break or control character");
			return NULL;
		}
	}
	return pool_string(in->pool, text);
}

static int add(struct reader *in, struct setting_list *list, struct entry entry, const char *value)
{
	setting_list_add(in->pool, list,
			 (struct setting){ option_find(entry.key->detail), value, entry.origin });
	return 0;
}

static int leave_out(struct reader *in, const char *origin, const char *what, const char *why)
{
	strings_add(in->pool, &in->terms->notices,
		    pool_printf(in->pool, "%s%s%s is left out: %s", origin, what[0] ? ": " : "",
				what, why));
	return 0;
}

static int read_path(struct reader *in, struct entry entry)
{
	const char *path = take_text(in, entry);
	return path ? add(in, in->settings, entry, path) : in->err->code;
}

static int read_domain(struct reader *in, struct entry entry)
{
	const char *text = take_text(in, entry);
	bool allows = same(entry.key->detail, "allow");
	struct srt_rule rule;
	if (!text)
		return in->err->code;
	if (srt_rule_read_domain(in->pool, text, allows, &rule, in->err) < 0)
		return error_prefix(in->err, "%s: '%.300s'", entry.origin, text);
	if (allows && rule.is_localhost)
		return leave_out(in, entry.origin, text,
				 "that is the sandbox's own. For a port of yours: --host-port");
	return add(in, rule.is_every_host ? &in->terms->denied_ports : in->settings, entry,
		   rule.text);
}

static int read_range(struct reader *in, struct entry entry)
{
	const char *text = take_text(in, entry);
	if (text && srt_rule_is_range(in->pool, text))
		return add(in, in->settings, entry, text);
	return text ? refuse(in->err, "%s: '%.64s' is not an address or a range", entry.origin,
			     text)
		    : in->err->code;
}

/* Of a credential, a mask shows less than the whole; we show nothing. So its other keys are idle.
 */
static const char *take_credential(struct reader *in, struct entry entry, const char *member,
				   const char *instead)
{
	static const char *const OF_MASKS[] = { "extract",    "onExtractNoMatch", "decode",
						"maskClaims", "maskDuplicates",   "injectHosts",
						NULL };
	const char *mode = json_text(entry.value, "mode"), *key;
	json_t *value;
	json_object_foreach (entry.value, key, value) {
		if (!same(key, member) && !same(key, "mode") && !listed(OF_MASKS, key)) {
			refuse(in->err, "%s: unknown key '%.64s'", entry.origin, key);
			return NULL;
		}
	}
	entry.value = json_object_get(entry.value, member);
	if (!entry.value || (!same(mode, "deny") && !same(mode, "mask"))) {
		refuse(in->err, "%s: expected a \"%s\", and a \"mode\" of deny or mask",
		       entry.origin, member);
		return NULL;
	}
	const char *text = take_text(in, entry);
	if (text && same(mode, "mask"))
		leave_out(in, entry.origin, pool_printf(in->pool, "the mask for %s", text),
			  instead);
	return text;
}

static int read_secret_file(struct reader *in, struct entry entry)
{
	const char *path = take_credential(in, entry, "path", "the file is hidden instead");
	in->terms->credentials = entry.origin;
	return path ? add(in, in->settings, entry, path) : in->err->code;
}

static int read_secret_variable(struct reader *in, struct entry entry)
{
	const char *name = take_credential(in, entry, "name", "for a placeholder, use --secret");
	if (name && !env_name_is_valid(name, strlen(name)))
		return refuse(in->err, "%s: '%.64s' is not a variable name", entry.origin, name);
	return name ? add(in, &in->terms->withheld, entry, name) : in->err->code;
}

static int read_switch(struct reader *in, struct entry entry, bool *is_on)
{
	*is_on = json_is_true(entry.value);
	return json_is_boolean(entry.value) ? 0 : refuse_shape(in, entry, "true or false");
}

static int read_strictness(struct reader *in, struct entry entry)
{
	bool is_strict;
	int status = read_switch(in, entry, &is_strict);
	in->terms->forbids_asking = is_strict ? entry.origin : NULL;
	return status;
}

static int read_git_config(struct reader *in, struct entry entry)
{
	return read_switch(in, entry, &in->terms->allows_git_config);
}

static int read_depth(struct reader *in, struct entry entry)
{
	double depth = json_number_value(entry.value);
	if (depth < 1 || depth > SRT_SEARCH_DEPTH_MAX || depth != (int)depth)
		return refuse(in->err, "%s: expected a whole number from 1 to %d", entry.origin,
			      SRT_SEARCH_DEPTH_MAX);
	in->terms->search_depth = (int)depth;
	return 0;
}

/* For a key that forbids nothing. If it is off or empty, it asks for nothing either. */
static int pass_over(struct reader *in, struct entry entry)
{
	bool is_idle = !entry.key->detail || json_is_false(entry.value) ||
		       (json_is_array(entry.value) && json_array_size(entry.value) == 0) ||
		       (json_is_object(entry.value) && json_object_size(entry.value) == 0);
	return is_idle ? 0 : leave_out(in, entry.origin, "", entry.key->detail);
}

static int read_sockets(struct reader *in, struct entry entry)
{
	return read_switch(in, entry, &in->terms->allows_sockets) ?: pass_over(in, entry);
}

static int turn_down(struct reader *in, struct entry entry)
{
	return refuse(in->err, "%s can't be honoured, and may forbid what hutch would allow: %s",
		      entry.origin, entry.key->detail);
}

#define OWN_PROXY "hutch makes each connection itself. To chain through a proxy, set HTTPS_PROXY"
#define NO_SOCKETS "hutch shares no host socket"
#define NOT_LINUX "it means nothing on Linux"
#define NO_HELPER "hutch doesn't use that program"
#define NO_MASKS "hutch masks no credential of this file"

static const struct key KEYS[] = {
	{ "network", read_section },
	{ "network.allowedDomains", read_domain, true, "allow" },
	{ "network.deniedDomains", read_domain, true, "deny" },
	{ "network.deniedResolvedAddresses", read_range, true, "deny" },
	{ "network.strictAllowlist", read_strictness },
	{ "network.deniedDomainReasons", pass_over, .detail = "hutch gives its own reasons" },
	{ "network.allowUnixSockets", pass_over, .detail = NO_SOCKETS },
	{ "network.allowAllUnixSockets", read_sockets, .detail = NO_SOCKETS },
	{ "network.allowLocalBinding", pass_over,
	  .detail = "the sandbox has its own localhost. To reach it from yours: --publish" },
	{ "network.allowMachLookup", pass_over, .detail = NOT_LINUX },
	{ "network.httpProxyPort", turn_down, .detail = OWN_PROXY },
	{ "network.socksProxyPort", turn_down, .detail = OWN_PROXY },
	{ "network.mitmProxy", turn_down, .detail = OWN_PROXY },
	{ "network.parentProxy", turn_down, .detail = OWN_PROXY },
	{ "network.filterRequest", turn_down, .detail = "use rules with a method and a path" },
	{ "network.tlsTerminate", turn_down,
	  .detail = "hutch reads TLS only for a host that has a --secret or a path rule" },

	{ "filesystem", read_section },
	{ "filesystem.allowRead", read_path, true, "read" },
	{ "filesystem.allowWrite", read_path, true, "write" },
	{ "filesystem.denyRead", read_path, true, "hide" },
	{ "filesystem.denyWrite", read_path, true, "protect" },
	{ "filesystem.allowGitConfig", read_git_config },
	{ "filesystem.disabled", pass_over, .detail = "the rules for files still hold" },

	{ "credentials", read_section },
	{ "credentials.files", read_secret_file, true, "hide" },
	{ "credentials.envVars", read_secret_variable, true, "env" },
	{ "credentials.allowPlaintextInject", pass_over, .detail = NO_MASKS },
	{ "credentials.awsPairs", pass_over, .detail = NO_MASKS },
	{ "credentials.sigv4", pass_over, .detail = NO_MASKS },

	{ "git", read_section },
	{ "git.safeDirectories", pass_over, .detail = "hutch makes git's config itself" },

	{ "$schema", pass_over },
	{ "mandatoryDenySearchDepth", read_depth },
	{ "ignoreViolations", pass_over, .detail = "hutch reports each refusal that it sees" },
	{ "enableWeakerNestedSandbox", pass_over,
	  .detail = "in a container, 'hutch doctor' says what works" },
	{ "enableWeakerNetworkIsolation", pass_over, .detail = NOT_LINUX },
	{ "allowAppleEvents", pass_over, .detail = NOT_LINUX },
	{ "allowPty", pass_over, .detail = NOT_LINUX },
	{ "windows", pass_over, .detail = NOT_LINUX },
	{ "ripgrep", pass_over, .detail = NO_HELPER },
	{ "seccomp", pass_over, .detail = NO_HELPER },
	{ "bwrapPath", pass_over, .detail = NO_HELPER },
	{ "socatPath", pass_over, .detail = NO_HELPER },
	{ "javaAgentJarPath", pass_over, .detail = NO_HELPER },
};

static const char *last_part(const char *path)
{
	const char *dot = strrchr(path, '.');
	return dot ? dot + 1 : path;
}

static int refuse_key(struct reader *in, const char *path)
{
	struct suggestion suggestion = { .typed = last_part(path) };
	for (size_t i = 0; i < COUNT_OF(KEYS); i++)
		suggestion_offer(&suggestion, last_part(KEYS[i].path));
	refuse(in->err, "%s: unknown key '%.100s', which may forbid something", in->name, path);
	for (size_t i = 0; suggestion.best && i < COUNT_OF(KEYS); i++)
		if (suggestion.best == last_part(KEYS[i].path))
			return error_advise(in->err, "Did you mean %s, nested by its dots?",
					    KEYS[i].path);
	return error_advise(in->err, "If it doesn't, remove it");
}

static int read_list(struct reader *in, struct entry entry)
{
	const json_t *list = entry.value;
	if (!json_is_array(list))
		return refuse_shape(in, entry, "a list, in [ ]");
	for (size_t i = 0; (entry.value = json_array_get(list, i)); i++) {
		if (++in->value_count > DEFINITION_SETTINGS_MAX)
			return refuse(in->err, "%s: there are more than %d values", entry.origin,
				      DEFINITION_SETTINGS_MAX);
		if (entry.key->read(in, entry) < 0)
			return in->err->code;
	}
	return 0;
}

/* The file as a whole has no key. */
static int read_section(struct reader *in, struct entry entry)
{
	if (!json_is_object(entry.value))
		return refuse_shape(in, entry, "an object, in { }");
	const char *name;
	json_t *value;
	json_object_foreach (entry.value, name, value) {
		const char *path =
			entry.key ? pool_printf(in->pool, "%s.%s", entry.key->path, name) : name;
		const struct key *key = KEYS;
		while (key < KEYS + COUNT_OF(KEYS) && !same(key->path, path))
			key++;
		if (key == KEYS + COUNT_OF(KEYS) || strchr(name, '.'))
			return refuse_key(in, path);
		struct entry inner = { key, pool_printf(in->pool, "%s:%s", in->name, path), value };
		if ((key->is_list ? read_list : key->read)(in, inner) < 0)
			return in->err->code;
	}
	return 0;
}

int srt_parse(struct pool *pool, const char *name, const char *bytes, size_t size,
	      struct setting_list *settings, struct srt_terms *terms, struct error *err)
{
	if (size > DEFINITION_BYTES_MAX)
		return refuse(err, "%s is larger than %d KiB", name,
			      (int)(DEFINITION_BYTES_MAX / KIB));
	if (memchr(bytes, '\0', size))
		return refuse(err, "%s has NUL bytes, as UTF-16 does. Save it as UTF-8", name);

	const char *text = pool_copy(pool, bytes, size);
	json_error_t problem;
	json_t *document =
		json_loads(after_prefix(text, BOM) ?: text, JSON_REJECT_DUPLICATES, &problem);
	if (!document)
		return refuse(err, "%s:%d: srt's settings must be plain JSON, in UTF-8: %s", name,
			      problem.line, problem.text);

	*terms = (struct srt_terms){ .search_depth = SRT_SEARCH_DEPTH_DEFAULT };
	struct reader in = { pool, name, settings, terms, .err = err };
	int status = read_section(&in, (struct entry){ NULL, name, document });
	json_decref(document);
	return status ?: pool_check(pool, err);
}

bool srt_resembles(const char *text)
{
	text = after_prefix(text, BOM) ?: text;
	return strspn(text + strspn(text, " \t\r\n"), "{/") > 0 &&
	       (strstr(text, "\"network\"") || strstr(text, "\"filesystem\"") ||
		strstr(text, "\"credentials\""));
}
