#include "sandbox/result.h"

static const struct {
	const char *name;
	int exit_code;
} OUTCOMES[] = {
	[OUTCOME_EXITED] = { "exited", 0 },
	[OUTCOME_SIGNALED] = { "signaled", EXIT_SIGNAL_BASE },
	[OUTCOME_TIMEOUT] = { "timeout", EXIT_TIME_LIMIT },
	[OUTCOME_CPU_TIME] = { "cpu-time", EXIT_TIME_LIMIT },
	[OUTCOME_OUT_OF_MEMORY] = { "out-of-memory", EXIT_SPACE_LIMIT },
	[OUTCOME_DISK_FULL] = { "disk-full", EXIT_SPACE_LIMIT },
	[OUTCOME_CANCELLED] = { "cancelled", EXIT_SIGNAL_BASE },
	[OUTCOME_ERROR] = { "error", EXIT_HUTCH_FAILED },
};

const char *outcome_name(enum outcome outcome)
{
	return OUTCOMES[outcome].name;
}

const char *enforcement_name(enum enforcement enforcement)
{
	return enforcement == ENFORCED_BY_KERNEL ? "kernel" : "supervised";
}

void result_end(struct result *result, enum outcome outcome, const char *format, ...)
{
	result->outcome = outcome;
	result->exit_code = OUTCOMES[outcome].exit_code;
	va_list args;
	va_start(args, format);
	result->message = pool_vprintf(&result->pool, format, args);
	va_end(args);
}

void result_deny(struct result *result, const char *action, const char *target, const char *format,
		 ...)
{
	if (result->denial_count > RESULT_DENIALS_MAX)
		return;
	struct denial denial = {
		.action = "reported",
		.target = "",
		.message = "there is more to report than fits here: look over the whole workspace "
			   "before you run git or an editor in it",
	};
	if (result->denial_count < RESULT_DENIALS_MAX) {
		va_list args;
		va_start(args, format);
		denial = (struct denial){ action, pool_string(&result->pool, target),
					  pool_vprintf(&result->pool, format, args) };
		va_end(args);
	}

	struct denial *denials =
		pool_grow(&result->pool, result->denials, result->denial_count, sizeof(denial));
	if (!denials)
		return;
	denials[result->denial_count++] = denial;
	result->denials = denials;
}

void layers_list(struct pool *pool, int landlock_abi, bool has_terminal, struct strings *layers)
{
	static const char *const ALWAYS[] = {
		"user-namespace", "mount-namespace", "pid-namespace",    "network-namespace",
		"ipc-namespace",  "uts-namespace",   "cgroup-namespace", "no-capabilities",
		"no-new-privs",   "seccomp",
	};
	for (size_t i = 0; i < COUNT_OF(ALWAYS); i++)
		strings_add(pool, layers, ALWAYS[i]);
	if (landlock_abi > 0)
		strings_add(pool, layers, "landlock");
	if (has_terminal)
		strings_add(pool, layers, "pty");
}
