/* The subcommands. Each takes the words after its name, ending with NULL, and returns the exit
 * status. main() has answered --help before it calls one. */
#pragma once

#include "base/console.h"
#include "result/result.h"
#include "supervisor/request.h"

int cli_run(const char *const *words);
int cli_create(const char *const *words);
int cli_exec(const char *const *words);
int cli_attach(const char *const *words);
int cli_start(const char *const *words);
int cli_pause(const char *const *words);
int cli_stop(const char *const *words);
int cli_update(const char *const *words);
int cli_cp(const char *const *words);
int cli_explain(const char *const *words);
int cli_doctor(const char *const *words);
int cli_approve(const char *const *words);
int cli_log(const char *const *words);
int cli_login(const char *const *words);
int cli_logout(const char *const *words);
int cli_init(const char *const *words);
int cli_trust(const char *const *words);

/* cli_run(), with what a prepared sandbox adds to the request. */
int cli_run_as(const char *const *words, struct run_request request);

/* Checks that the first word is a sandbox's name. */
int cli_check_name(const char *const *words, struct error *err);

/* Prints the help for a subcommand, or the overview for NULL. */
int cli_help(const char *subcommand);
