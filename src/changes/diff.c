/* `hutch diff`. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/console.h"
#include "base/json_output.h"
#include "base/path.h"
#include "base/units.h"
#include "changes/runs.h"
#include "changes/show.h"

#define IGNORED_NAMES_MAX 20

static json_t *describe(struct review *review, const struct change *change)
{
	json_t *described = show_describe(review_name(review, change), change->host.st_mode,
					  change->own.st_mode, show_count(review, change));
	/* clang-format off */
	json_object_update_new(described, json_pack("{so so sb sb sb so}",
		"risky", json_printable(change->risk), "marked", json_printable(change->mark),
		"conflict", change_has_conflict(change), "merged", change->is_merged,
		"resolved", change->is_resolved, "branch", json_printable(change->branch)));
	/* clang-format on */
	return described;
}

static json_t *describe_ignored(struct review *review, bool of_deletions)
{
	json_t *tops = json_array();
	json_int_t files = 0, bytes = 0;
	const struct change *change, *last = NULL;
	FOR_EACH_CHANGE (change, review) {
		if (!change->is_chosen || !change_is_shown(change) || show_is_listed(change) ||
		    !change->own.st_mode != of_deletions)
			continue;
		if (change->ignored != last)
			json_array_append_new(tops, json_printable((last = change->ignored)->path));
		files += !S_ISDIR(change->own.st_mode ?: change->host.st_mode);
		const struct stat *st = of_deletions ? &change->host : &change->own;
		bytes += S_ISREG(st->st_mode) ? st->st_size : 0;
	}
	return json_pack("{so sI sI}", "paths", tops, "files", files, "bytes", bytes);
}

/* Returns whether there is any. */
static bool print_ignored(struct review *review, const struct patch_style *style, bool of_deletions)
{
	json_t *ignored = describe_ignored(review, of_deletions);
	const json_t *tops = json_object_get(ignored, "paths");
	AUTO_TEXT struct text names = { 0 };
	for (size_t i = 0; i < min_u64(json_array_size(tops), IGNORED_NAMES_MAX); i++)
		text_printf(&names, "%s%s", i > 0 ? ", " : "",
			    json_string_value(json_array_get(tops, i)));
	if (json_array_size(tops) > IGNORED_NAMES_MAX)
		text_printf(&names, " and %zu more", json_array_size(tops) - IGNORED_NAMES_MAX);
	if (names.size > 0)
		patch_note(style, of_deletions, "ignored by git, and %s: %lld %s (%s) in %s",
			   of_deletions ? "DELETED" : "not shown", json_whole(ignored, "files"),
			   json_whole(ignored, "files") == 1 ? "file" : "files",
			   units_format(UNIT_BYTES, (uint64_t)json_whole(ignored, "bytes")).text,
			   names.data);
	json_decref(ignored);
	return names.size > 0;
}

static void print_git(struct review *review, const struct patch_style *style, bool is_brief)
{
	log_print(review, style, is_brief);
	for (size_t i = 0; i < review->git_notes.count; i++)
		patch_note(style, true, "%s", review->git_notes.items[i]);
	for (size_t i = 0; i < json_array_size(review->configs); i++) {
		const json_t *config = json_array_get(review->configs, i),
			     *held = json_object_get(config, "held_back");
		for (size_t j = 0; j < json_array_size(held); j++)
			patch_note(style, true, "RISKY, held back without --allow-risky: %s in %s",
				   json_string_value(json_array_get(held, j)),
				   json_text(config, "path"));
		const char *before = json_text(config, "before"),
			   *after = json_text(config, "after");
		patch_note(style, false, "%s is modified", json_text(config, "path"));
		if (!is_brief)
			patch_print_commented(&(struct text){ (char *)before, strlen(before) },
					      &(struct text){ (char *)after, strlen(after) },
					      style);
	}
}

static void print_stat(struct review *review, const struct change *change)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *remark = "";
	if (change_has_conflict(change))
		remark = "  CONFLICT";
	else if (change->risk)
		remark = pool_printf(&pool, "  RISKY: %s", change->risk);
	else if (change->mark)
		remark = pool_printf(&pool, "  CHECK: %s", change->mark);
	console_print("%s%s",
		      show_stat_line(&pool, change_status(change), show_count(review, change),
				     review_name(review, change)),
		      remark);
}

static int print_json(struct review *review, bool has_git)
{
	json_t *changes = json_array();
	const struct change *change;
	FOR_EACH_CHANGE (change, review)
		if (show_is_listed(change))
			json_array_append_new(changes, describe(review, change));
	for (size_t i = 0; i < json_array_size(review->configs); i++) {
		json_object_del(json_array_get(review->configs, i), "before");
		json_object_del(json_array_get(review->configs, i), "after");
	}
	return json_write(
		STDOUT_FILENO,
		json_pack("{si ss so so so so so so so}", "version", JSON_FORMAT_VERSION, "name",
			  review->layer->name, "workspace", json_printable(review->layer->roots[0]),
			  "changes", changes, "ignored", describe_ignored(review, false),
			  "ignored_deleted", describe_ignored(review, true), "refs",
			  has_git ? log_describe_refs(review) : json_array(), "staged",
			  has_git ? log_describe_staged(review) : json_array(), "git_config",
			  has_git ? json_incref(review->configs) : json_array()));
}

/* With no name, the later of the last run and the latest layer with changes. Returns 1 for the
 * layer. */
static int show_run(struct invocation *call, const struct patch_style *style, struct error *err)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	int status = sandboxes_choose(call, NULL, &layer, err);
	bool has_layer = status == 0,
	     has_changes =
		     has_layer && (layer.is_copy || sandboxes_summarize(&layer, &status, err));
	status = run_diff_show(call, style, has_changes ? layer.used_ns : 0, err);
	if (status > 0 && !has_layer)
		return refuse_as(
			err, ERROR_NOT_FOUND,
			"no run has changed what checkpoints cover of this folder, and no sandbox belongs to it. To see those of other folders: hutch ls");
	return status;
}

static int show(struct invocation *call, const struct patch_style *style, struct error *err)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	AUTO_REVIEW struct review review = REVIEW_CLOSED;
	if (sandboxes_choose_cow(call, &layer, err) < 0)
		return err->code;

	/* A pager must not keep others out. */
	if (sandboxes_lock_to_look(&layer, err) < 0 || review_open(&review, &layer, err) < 0 ||
	    review_choose(&review, &call->paths, err) < 0)
		return err->code;
	close_fd(&layer.fd);
	struct change *change;
	if (invocation_has(call, "--ignored"))
		FOR_EACH_CHANGE (change, &review)
			change->ignored = NULL;

	bool has_git = call->paths.count == 0 || review.git_root.is_chosen,
	     is_brief = invocation_has(call, "--stat");
	if (invocation_has(call, "--json")) {
		int status = print_json(&review, has_git);
		return status < 0 ? fail(err, status, "write to standard output") : 0;
	}
	if (has_git)
		print_git(&review, style, is_brief);
	bool has_ignored = print_ignored(&review, style, false);
	if (print_ignored(&review, style, true) || has_ignored)
		patch_note(style, false, "to see those: hutch diff %s --ignored", layer.name);
	FOR_EACH_CHANGE (change, &review)
		if (show_is_listed(change) && is_brief)
			print_stat(&review, change);
		else if (show_is_listed(change))
			show_change(&review, change, style);
	if (!review_summary(&review))
		console_say(
			pool_printf(&review.pool, "the sandbox '%s' has no changes", layer.name));
	else if (is_brief && call->paths.count == 0)
		console_print("%s", review_summary(&review));
	return 0;
}

/* It is started before we take other rights. Its command is the user's own, so a shell reads it. */
static FILE *start_pager(void)
{
	const char *command =
		getenv("PAGER") ?: "command -v less >/dev/null && exec less; exec cat";
	setenv("LESS", "FRX", false);
	FILE *pager = command[0] ? popen(command, "we") : NULL; /* NOLINT(cert-env33-c) */
	if (pager) {
		dup2(fileno(pager), STDOUT_FILENO);
		signal(SIGINT, SIG_IGN);
	}
	return pager;
}

int command_diff(struct invocation *call, struct error *err)
{
	if (invocation_has(call, "--stat") && invocation_has(call, "--json"))
		return refuse(err, "give --stat or --json, not both");
	struct patch_style style = { .is_terminal = isatty(STDOUT_FILENO) };
	style.has_colour = style.is_terminal && !(getenv("NO_COLOR") ?: "")[0] &&
			   !same(getenv("TERM") ?: "", "dumb");
	FILE *pager = style.is_terminal && !invocation_has(call, "--json") ? start_pager() : NULL;
	signal(SIGPIPE, pager ? SIG_IGN : SIG_DFL);
	raise_file_access();
	int status = call->names.count > 0 ? 1 : show_run(call, &style, err);
	const char *tag, *name = layer_split_name(
				 &call->pool, call->names.count ? call->names.items[0] : "", &tag);
	if (status > 0)
		status = tag ? snapshot_diff_show(call, name, tag, &style, err)
			     : show(call, &style, err);
	if (status < 0 && call->names.count > 0 && access(call->names.items[0], F_OK) == 0)
		error_advise(err, "For a path: hutch diff -- PATH");
	if (pager) {
		fflush(stdout);
		dup2(STDERR_FILENO, STDOUT_FILENO);
		clearerr(stdout);
		pclose(pager);
	}
	return status;
}
