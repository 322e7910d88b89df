/* `hutch mcp`, which hands its words over to this program. */
#include <signal.h>

#include "base/console.h"
#include "front/mcp/mcp.h"

int main(int count, char **words)
{
	if (count < 2 || !same(words[1], "mcp")) {
		console_say("only 'hutch mcp' can start this program");
		return EXIT_HUTCH_FAILED;
	}
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	struct server server = { 0 };
	struct error err;
	int status = sandboxes_open(&server, (const char *const *)words + 2, &err);
	if (status == 0)
		server_serve(&server);
	sandboxes_close(&server);
	pool_free(&server.pool);
	return status < 0 ? console_refuse(&err) : 0;
}
