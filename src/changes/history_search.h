/* Answers the watcher's questions about a repository's history; see workspace/history.h. */
#pragma once

/* Confines the process, serves one request, and exits. */
_Noreturn void past_serve(void);
