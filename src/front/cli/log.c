/* `hutch log`: shows an audit log. */
#include "store/log.h"

#include <stdio.h>

#include "base/path.h"
#include "front/cli/cli.h"
#include "lasting/control_run.h"
#include "lasting/messages.h"
#include "policy/paths.h"
#include "store/layer.h"

#define USAGE "Usage: hutch log [NAME|RUN] [--list] [--json]"

static void print_decision(const json_t *entry)
{
	const char *host = json_text(entry, "host"), *method = json_text(entry, "method");
	const char *rule = json_text(entry, "rule");
	AUTO_TEXT struct text line = { 0 };
	text_printf(&line, strchr(host, ':') ? "%s%s[%s]:%lld%s  " : "%s%s%s:%lld%s  ", method,
		    method[0] ? " " : "", host, json_whole(entry, "port"),
		    json_text(entry, "path"));
	text_printf(&line, rule[0] ? "(%s)" : "%s", rule[0] ? rule : json_text(entry, "message"));
	if (json_text(entry, "address")[0])
		text_printf(&line, " via %s", json_text(entry, "address"));
	const json_t *secrets = json_object_get(entry, "secrets");
	for (size_t i = 0; i < json_array_size(secrets); i++)
		text_printf(&line, " with $%s",
			    json_string_value(json_array_get(secrets, i)) ?: "");
	console_print("%s  %-7s  %s", json_text(entry, "time"), json_text(entry, "event"),
		      text_string(&line));
}

static void print_entry(const json_t *entry, bool as_json)
{
	const char *event = json_text(entry, "event"), *time = json_text(entry, "time");
	if (as_json) {
		json_dumpf(entry, stdout, JSON_COMPACT);
		putchar('\n');
	} else if (same(event, "start")) {
		console_print("%s  start    run %s: %s in %s", time, json_text(entry, "run"),
			      json_text(entry, "command"), json_text(entry, "project"));
	} else if (same(event, "end")) {
		console_print("%s  end      %lld allowed, %lld refused, %lld of them not logged",
			      time, json_whole(entry, "allowed"), json_whole(entry, "refused"),
			      json_whole(entry, "unlogged"));
	} else if (json_object_get(entry, "host")) {
		print_decision(entry);
	} else {
		console_print("%s  %-7s  %s", time, event, json_text(entry, "message"));
	}
}

/* A last line with no newline is still being written. */
static int show(const char *store, const struct layer *lasting, const char *name, bool as_json,
		struct error *err)
{
	AUTO_TEXT struct text text = { 0 };
	if (lasting ? log_read_lasting(lasting->fd, &text, err)
		    : log_read(store, name, false, &text, err))
		return err->code;
	size_t number = 0, damaged = 0;
	for (const char *at = text.data, *end;
	     at && (end = memchr(at, '\n', text.size - (size_t)(at - text.data))); at = end + 1) {
		json_t *entry = json_loadb(at, (size_t)(end - at), 0, NULL);
		bool is_later = ++number == 1 && json_whole(entry, "version") > LOG_FORMAT_VERSION;
		if (json_is_object(entry) && !is_later)
			print_entry(entry, as_json);
		else
			damaged = damaged ?: number;
		json_decref(entry);
		if (is_later)
			return refuse(err, "a later version of hutch wrote the log of run %s",
				      name);
	}
	return damaged > 0 ? refuse(err, "line %zu of the log of run %s is damaged", damaged, name)
			   : 0;
}

/* Or NULL. */
static json_t *read_start(const char *store, const char *name)
{
	AUTO_TEXT struct text text = { 0 };
	log_read(store, name, true, &text, &(struct error){ 0 });
	return json_loadb(text_string(&text), strcspn(text_string(&text), "\n"), 0, NULL);
}

/* The last run of the nearest project that we are in, or else the last of all. */
static const char *choose(struct pool *pool, const char *store, const struct strings *names)
{
	AUTO_TEXT struct text here = { 0 };
	text_put_printable(&here, paths_cwd(pool) ?: "/");
	size_t chosen = names->count - 1, longest = 0;
	for (size_t i = names->count; i-- > 0 && longest < here.size;) {
		json_t *start = read_start(store, names->items[i]);
		const char *project = json_text(start, "project");
		if (strlen(project) > longest && path_within(text_string(&here), project)) {
			chosen = i;
			longest = strlen(project);
		}
		json_decref(start);
	}
	return names->items[chosen];
}

static int run(const char *name, bool lists, bool as_json, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *store = paths_store(&pool);
	struct strings names = { 0 };
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	if (name && layer_find(&layer, store, name, false, err) == 0 &&
	    layer_load(&layer, err) == 0 && layer.is_lasting)
		return show(store, &layer, name, as_json, err);
	struct strings parts[DESCRIPTION_PART_COUNT] = { 0 };
	int status = name ? run_describe(&pool, name, parts, err) : -ECONNREFUSED;
	if (status == 0 && parts[DESCRIPTION_LOG].count == 0) {
		console_say("that run has no log. It gets one when it can reach the network");
		return 0;
	}
	if (status != -ECONNREFUSED)
		return status ?: show(store, NULL, parts[DESCRIPTION_LOG].items[0], as_json, err);
	if (log_list(&pool, store, &names, err) < 0)
		return err->code;
	if (name && !strings_have(&names, name))
		return refuse_as(
			err, ERROR_NOT_FOUND,
			"there is no log of a run '%.64s', and no lasting sandbox of that name. To see the runs: hutch log --list",
			name);
	if (names.count == 0) {
		console_say("there is no log yet. Each run that can reach the network leaves one");
		return 0;
	}
	if (!lists)
		return show(store, NULL, name ?: choose(&pool, store, &names), as_json, err);

	for (size_t i = 0; i < names.count; i++) {
		json_t *start = read_start(store, names.items[i]);
		if (json_is_object(start))
			print_entry(start, as_json);
		json_decref(start);
	}
	return 0;
}

int cli_log(const char *const *words)
{
	struct error err;
	const char *name = NULL;
	bool lists = listed(words, "--list");
	for (const char *const *at = words; *at; at++) {
		if (same(*at, "--list") || same(*at, "--json"))
			continue;
		if (name || lists || (*at)[0] == '-') {
			refuse_as(&err, ERROR_USAGE, "%.64s has no place here. " USAGE, *at);
			return console_refuse(&err);
		}
		name = *at;
	}
	return run(name, lists, listed(words, "--json"), &err) < 0
		       ? console_finish_output(console_refuse(&err))
		       : console_finish_output(0);
}
