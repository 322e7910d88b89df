/* The handlers of the table in main.c. `message` is the request's JSON, where it has any. */
#pragma once

#include "front/envd/reply.h"

typedef int handler(struct request *request, json_t *message, struct error *err);

/* processes.c */
handler processes_start, processes_connect, processes_list, processes_update, processes_send_input,
	processes_stream_input, processes_send_signal, processes_close_stdin;

/* filesystem.c */
handler filesystem_stat, filesystem_make_dir, filesystem_move, filesystem_list_dir,
	filesystem_remove;

/* watch.c */
handler watch_stream, watch_create, watch_get_events, watch_remove;

/* transfer.c */
handler transfer_download, transfer_upload;

/* interpreter.c */
handler interpreter_execute, interpreter_create_context, interpreter_list_contexts,
	interpreter_restart_context, interpreter_remove_context;

/* metrics.c */
handler metrics_sample;
