/* The keys are those of srt 0.0.84. One that isn't known may forbid something, so it is refused. */
#include "policy/definition/srt/parse.h"

#include "base/json.h"
#include "base/suggest.h"
#include "net/rules/rule.h"
#include "policy/definition/parse.h"
#include "policy/envfile.h"

struct reader {
	struct pool *pool;
	const char *name;
	struct setting_list *settings;
	struct srt_extras *extras;
	size_t value_count;
	struct error *err;
};

/* A key as it was found. */
struct entry {
	const struct key *key;
	const char *origin;
	json_t *value;
	enum setting_source source;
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
	if (!text || !text[0])
		refuse_shape(in, entry, "a string that is not empty");
	else if (definition_has_control(text, ""))
		refuse_shape(in, entry, "a string with no line break or control character");
	else
		return pool_string(in->pool, text);
	return NULL;
}

static int add(struct reader *in, struct setting_list *list, struct entry entry, const char *value)
{
	setting_list_add(in->pool, list,
			 (struct setting){ option_find(entry.key->detail), value, entry.origin,
					   .source = entry.source });
	return 0;
}

static int leave_out(struct reader *in, const char *origin, const char *what, const char *why)
{
	strings_add(in->pool, &in->extras->notices,
		    pool_printf(in->pool, "%s%s%s is left out: %s", origin, what[0] ? ": " : "",
				what, why));
	return 0;
}

/* To srt, a space at either end is part of the name, and so the denial would guard nothing. */
static void add_path(struct reader *in, struct entry entry, const char *path, bool is_literal)
{
	add(in, in->settings, entry, path);
	if (is_literal)
		strings_add(in->pool, &in->extras->literals, path);
	const char *start = path + strspn(path, " ");
	size_t size = strlen(start);
	while (size > 0 && start[size - 1] == ' ')
		size--;
	if (size == 0 || size == strlen(path) ||
	    option_find(entry.key->detail)->value == VALUE_GRANT)
		return;
	const char *trimmed = pool_copy(in->pool, start, size);
	strings_add(in->pool, &in->extras->notices,
		    pool_printf(in->pool,
				"%s: '%s' begins or ends with a space, so '%s' is denied too",
				entry.origin, path, trimmed));
	add_path(in, entry, trimmed, is_literal);
}

static int read_path(struct reader *in, struct entry entry)
{
	bool is_literal = json_is_object(entry.value);
	if (is_literal && (json_object_size(entry.value) != 2 ||
			   !json_is_true(json_object_get(entry.value, "literal"))))
		return refuse_shape(in, entry, "a path, or { \"path\": PATH, \"literal\": true }");
	if (is_literal)
		entry.value = json_object_get(entry.value, "path");
	const char *path = take_text(in, entry);
	if (!path)
		return in->err->code;
	add_path(in, entry, path, is_literal);
	return 0;
}

/* Our rules can say more than srt's: presets, ranges, URLs. None of that may come in this way. */
static bool is_domain(const char *host, struct host *parsed)
{
	const char *domain = after_prefix(host, "*."), *name = domain ?: host;
	if (!host_parse(name, strlen(name), parsed) || ends_with(name, "."))
		return false;
	if (parsed->is_address)
		return !domain && (name[0] == '[') == (strchr(name, ':') != NULL);
	return strchr(name, '.') || same(host, "localhost");
}

static int read_domain(struct reader *in, struct entry entry)
{
	const char *text = take_text(in, entry);
	if (!text)
		return in->err->code;
	const char *port = strchrnul(strrchr(text, ']') ?: text, ':');
	const char *host = pool_copy(in->pool, text, (size_t)(port - text));
	bool allows = same(entry.key->detail, "allow"), is_every_host = !allows && same(host, "*");
	struct host parsed = { 0 };
	uint16_t number;
	if ((!is_every_host && !is_domain(host, &parsed)) ||
	    (port[0] && (port[1] == '0' || !port_parse(port + 1, strlen(port + 1), &number))))
		return refuse(in->err,
			      "%s: '%.300s': write example.org, *.example.org or an address, in "
			      "ASCII, with IPv6 in brackets, and with or without a :PORT",
			      entry.origin, text);

	if (is_every_host)
		return add(in, &in->extras->denied_ports, entry, port);
	if (allows && host_is_localhost(&parsed))
		return leave_out(in, entry.origin, text,
				 "that is the sandbox's own. For a port of yours: --host-port");

	/* With no port, srt means each of them. */
	return add(in, in->settings, entry,
		   allows && !port[0] ? pool_printf(in->pool, "%s:*", text) : text);
}

/* ADDRESS[/BITS] is a rule of ours as it stands. */
static int read_range(struct reader *in, struct entry entry)
{
	const char *text = take_text(in, entry);
	struct address address;
	struct rule rule;
	if (!text)
		return in->err->code;
	if (!address_parse(text, strcspn(text, "/"), &address) ||
	    rule_parse(in->pool, text, &rule, &(struct error){ 0 }) < 0 || rule.kind != RULE_CIDR ||
	    rule.ports != RULE_PORTS_UNSAID || rule.path.exact)
		return refuse(in->err, "%s: '%.64s' is not an address or a range", entry.origin,
			      text);
	return add(in, in->settings, entry, text);
}

/* A mask shows a part of a credential, and we show none. So the keys that shape it go unused. */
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
	if (!path)
		return in->err->code;
	entry.source = SETTING_FROM_SRT_CREDENTIALS;
	add_path(in, entry, path, false);
	return 0;
}

static int read_secret_variable(struct reader *in, struct entry entry)
{
	const char *name = take_credential(in, entry, "name", "for a placeholder, use --secret");
	if (name && !env_name_is_valid(name, strlen(name)))
		return refuse(in->err, "%s: '%.64s' is not a variable name", entry.origin, name);
	return name ? add(in, &in->extras->withheld, entry, name) : in->err->code;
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
	in->extras->forbids_asking = is_strict ? entry.origin : NULL;
	return status;
}

static int read_git_config(struct reader *in, struct entry entry)
{
	return read_switch(in, entry, &in->extras->allows_git_config);
}

static int read_depth(struct reader *in, struct entry entry)
{
	double depth = json_number_value(entry.value);
	if (depth < 1 || depth > SRT_SEARCH_DEPTH_MAX || depth != (int)depth)
		return refuse(in->err, "%s: expected a whole number from 1 to %d", entry.origin,
			      SRT_SEARCH_DEPTH_MAX);
	in->extras->search_depth = (int)depth;
	return 0;
}

static bool is_off(const json_t *value)
{
	return json_is_false(value) || json_is_null(value) ||
	       (json_is_array(value) && json_array_size(value) == 0);
}

/* For a key that forbids nothing. If it is off or empty, it asks for nothing either. */
static int skip_key(struct reader *in, struct entry entry)
{
	bool is_unused = !entry.key->detail || is_off(entry.value) ||
			 (json_is_object(entry.value) && json_object_size(entry.value) == 0);
	return is_unused ? 0 : leave_out(in, entry.origin, "", entry.key->detail);
}

static int read_sockets(struct reader *in, struct entry entry)
{
	return read_switch(in, entry, &in->extras->allows_sockets) ?: skip_key(in, entry);
}

static int read_default(struct reader *in, struct entry entry)
{
	const char *text = json_string_value(entry.value) ?: "";
	if (same(text, "allow"))
		return leave_out(in, entry.origin, "", "only what the lists allow is allowed");
	return same(text, "deny") ? 0 : refuse_shape(in, entry, "\"deny\" or \"allow\"");
}

static int refuse_unsupported(struct reader *in, struct entry entry)
{
	if (is_off(entry.value))
		return 0;
	return refuse(in->err, "%s can't be honoured, and may forbid what hutch would allow: %s",
		      entry.origin, entry.key->detail);
}

#define OWN_PROXY "hutch makes each connection itself. To chain through a proxy, set HTTPS_PROXY"
#define OWN_RULES "give rules such as 'GET example.org/docs/*' to --allow and --deny"
#define NO_CALLBACK "it concerns callbacks, which a file can't hold"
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
	{ "network.deniedDomainReasons", skip_key, .detail = "hutch gives its own reasons" },
	{ "network.allowUnixSockets", skip_key, .detail = NO_SOCKETS },
	{ "network.allowAllUnixSockets", read_sockets, .detail = NO_SOCKETS },
	{ "network.allowLocalBinding", skip_key,
	  .detail = "the sandbox has its own localhost. To reach it from yours: --publish" },
	{ "network.allowMachLookup", skip_key, .detail = NOT_LINUX },
	{ "network.httpProxyPort", refuse_unsupported, .detail = OWN_PROXY },
	{ "network.socksProxyPort", refuse_unsupported, .detail = OWN_PROXY },
	{ "network.mitmProxy", refuse_unsupported, .detail = OWN_PROXY },
	{ "network.parentProxy", refuse_unsupported, .detail = OWN_PROXY },
	{ "network.filterRequest", refuse_unsupported,
	  .detail = "use rules with a method and a path" },
	{ "network.tlsTerminate", skip_key,
	  .detail = "hutch reads TLS only for a host that has a --secret or a path rule" },
	{ "network.default", read_default },
	{ "network.allowRead", refuse_unsupported, .detail = OWN_RULES },
	{ "network.allowWrite", refuse_unsupported, .detail = OWN_RULES },
	{ "network.askRead", refuse_unsupported, .detail = OWN_RULES },
	{ "network.askWrite", refuse_unsupported, .detail = OWN_RULES },
	{ "network.denyRead", refuse_unsupported, .detail = OWN_RULES },
	{ "network.denyWrite", refuse_unsupported, .detail = OWN_RULES },
	{ "network.refuseOpaqueTunnels", refuse_unsupported, .detail = OWN_RULES },
	{ "network.requireHostMatch", refuse_unsupported, .detail = OWN_RULES },
	{ "network.stripResponseHeaders", refuse_unsupported,
	  .detail = "hutch passes a response's headers on" },
	{ "network.ruleCallbacks", skip_key, .detail = NO_CALLBACK },
	{ "network.allowPlaintextHeaderSet", skip_key, .detail = NO_CALLBACK },
	{ "network.ambiguousRequestTarget", skip_key, .detail = NO_CALLBACK },
	{ "network.allowLocalPorts", skip_key, .detail = "for a port of yours: --host-port" },

	{ "filesystem", read_section },
	{ "filesystem.allowRead", read_path, true, "read" },
	{ "filesystem.allowWrite", read_path, true, "write" },
	{ "filesystem.denyRead", read_path, true, "hide" },
	{ "filesystem.denyWrite", read_path, true, "protect" },
	{ "filesystem.default", read_default },
	{ "filesystem.allowGitConfig", read_git_config },
	{ "filesystem.disabled", skip_key, .detail = "the rules for files still hold" },

	{ "credentials", read_section },
	{ "credentials.files", read_secret_file, true, "hide" },
	{ "credentials.envVars", read_secret_variable, true, "env" },
	{ "credentials.allowPlaintextInject", skip_key, .detail = NO_MASKS },
	{ "credentials.awsPairs", skip_key, .detail = NO_MASKS },
	{ "credentials.sigv4", skip_key, .detail = NO_MASKS },

	{ "git", read_section },
	{ "git.safeDirectories", skip_key, .detail = "hutch makes git's config itself" },

	{ "enabled", skip_key }, /* programs that wrap srt add it */
	{ "default", read_default },
	{ "allowNestedUserNamespaces", skip_key, .detail = "for that, pass --nested" },
	{ "mandatoryDenySearchDepth", read_depth },
	{ "ignoreViolations", skip_key, .detail = "hutch reports each refusal that it sees" },
	{ "enableWeakerNestedSandbox", skip_key,
	  .detail = "in a container, 'hutch doctor' says what works" },
	{ "enableWeakerNetworkIsolation", skip_key, .detail = NOT_LINUX },
	{ "allowAppleEvents", skip_key, .detail = NOT_LINUX },
	{ "allowPty", skip_key, .detail = NOT_LINUX },
	{ "windows", skip_key, .detail = NOT_LINUX },
	{ "ripgrep", skip_key, .detail = NO_HELPER },
	{ "seccomp", skip_key, .detail = NO_HELPER },
	{ "bwrapPath", skip_key, .detail = NO_HELPER },
	{ "socatPath", skip_key, .detail = NO_HELPER },
	{ "javaAgentJarPath", skip_key, .detail = NO_HELPER },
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
	const char *meant = NULL;

	/* Two sections may have a key of that name. */
	for (size_t i = 0; suggestion.best && i < COUNT_OF(KEYS); i++)
		if (same(suggestion.best, last_part(KEYS[i].path)) &&
		    (!meant || strncmp(KEYS[i].path, path, (size_t)(suggestion.typed - path)) == 0))
			meant = KEYS[i].path;
	if (meant)
		return error_advise(in->err, "Did you mean %s, nested by its dots?", meant);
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
		/* JSON has no comments, so people write them as keys. */
		if (strspn(name, "_$#/") > 0)
			continue;
		const char *path =
			entry.key ? pool_printf(in->pool, "%s.%s", entry.key->path, name) : name;
		const struct key *key = KEYS;
		while (key < KEYS + COUNT_OF(KEYS) && !same(key->path, path))
			key++;
		if (key == KEYS + COUNT_OF(KEYS) || strchr(name, '.'))
			return refuse_key(in, path);
		struct entry inner = { key, pool_printf(in->pool, "%s:%s", in->name, path), value,
				       entry.source };
		if ((key->is_list ? read_list : key->read)(in, inner) < 0)
			return in->err->code;
	}
	return 0;
}

int srt_parse(struct pool *pool, const char *name, const char *bytes, size_t size,
	      struct setting_list *settings, struct srt_extras *extras, struct error *err)
{
	const char *text;
	if (definition_text(pool, name, bytes, size, &text, err) < 0)
		return err->code;
	json_error_t problem;
	json_t *document = json_loads(text, JSON_REJECT_DUPLICATES, &problem);
	if (!document && json_error_code(&problem) == json_error_null_character)
		return refuse(err, "%s:%d: a string holds \\u0000, which no path or name can", name,
			      problem.line);
	if (!document)
		return refuse(err, "%s:%d: srt's settings must be plain JSON, in UTF-8: %s", name,
			      problem.line, problem.text);

	*extras = (struct srt_extras){ .search_depth = SRT_SEARCH_DEPTH_DEFAULT };
	struct reader in = { pool, name, settings, extras, .err = err };
	int status = read_section(&in, (struct entry){ NULL, name, document, SETTING_FROM_SRT });
	json_decref(document);
	return status ?: pool_check(pool, err);
}

bool srt_resembles(const char *text)
{
	text = after_prefix(text, DEFINITION_BOM) ?: text;
	return strspn(text + strspn(text, " \t\r\n"), "{/") > 0 &&
	       (strstr(text, "\"network\"") || strstr(text, "\"filesystem\"") ||
		strstr(text, "\"credentials\""));
}
