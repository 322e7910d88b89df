/* Answers the watcher's questions about a repository's history; see workspace/history.h. */
#pragma once

/* Confines the process, and serves one request. */
void history_search_serve(void);
