/* `hutch doctor`: tries each step for real, and prints what came of it. */
#include <stdio.h>

#include "base/json_output.h"
#include "front/cli/checks.h"
#include "front/cli/cli.h"

static const char *const STATUS_NAMES[] = {
	[CHECK_OK] = "ok",
	[CHECK_GAP] = "gap",
	[CHECK_FAILED] = "failed",
};

static json_t *checks_json(const struct checks *checks)
{
	json_t *list = json_array();
	for (size_t i = 0; i < checks->count; i++) {
		const struct check *check = &checks->items[i];
		json_array_append_new(list, json_pack("{ss ss so so}", "name", check->name,
						      "status", STATUS_NAMES[check->status],
						      "detail", json_printable(check->detail),
						      "fix", json_printable(check->fix)));
	}
	return json_pack("{si sb so}", "version", JSON_FORMAT_VERSION, "ok", checks->can_run,
			 "checks", list);
}

static void print_checks(const struct checks *checks)
{
	const char *last_fix = "";
	for (size_t i = 0; i < checks->count; i++) {
		const struct check *check = &checks->items[i];
		AUTO_TEXT struct text detail = { 0 };
		text_put_printable(&detail, check->detail);
		printf("%-7s %-18s %s\n", STATUS_NAMES[check->status], check->name,
		       text_string(&detail));
		if (check->fix && !same(check->fix, last_fix))
			printf("%-7s %-18s fix: %s\n", "", "", last_fix = check->fix);
	}
	printf("\n%s\n",
	       checks->can_run
		       ? "hutch can run sandboxes here."
		       : "hutch can't run sandboxes here, and won't run a command without one.");
}

int cli_doctor(const char *const *words)
{
	bool as_json = false;
	for (; *words; words++) {
		struct error err;
		if (!same(*words, "--json")) {
			refuse_as(&err, ERROR_USAGE,
				  "unknown option %.64s. Usage: hutch doctor [--json]", *words);
			return console_refuse(&err);
		}
		as_json = true;
	}

	struct checks checks = { 0 };
	checks_run(&checks);
	int status = checks.can_run ? 0 : 1;
	if (as_json) {
		status = json_print(checks_json(&checks), status);
	} else {
		print_checks(&checks);
		status = console_finish_output(status);
	}
	pool_free(&checks.pool);
	return status;
}
