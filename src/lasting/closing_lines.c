#include "lasting/closing_lines.h"

#include <unistd.h>

#include "base/fd.h"
#include "base/lists.h"
#include "supervisor/blame.h"

void closing_lines_ask(int server_fd, const struct policy *policy,
		       const struct output_tail *terminal, const struct output_tail *streams,
		       struct result *result)
{
	if (!blame_is_due(result))
		return;
	struct pool *pool = &result->pool;
	const char *outputs[] = { output_tail_text(pool, terminal),
				  output_tail_text(pool, streams) };
	struct strings parts[BLAME_PART_COUNT] = {
		[BLAME_WORDS] = policy ? policy->command : (struct strings){ 0 },
		[BLAME_OUTPUTS] = { outputs, COUNT_OF(outputs) },
	};
	AUTO_CLOSE int lists_fd = lists_write(parts, BLAME_PART_COUNT);
	struct server_message message = { TO_SERVER_BLAME,
					  .blame = { lists_fd, isatty(STDERR_FILENO) } };
	if (lists_fd < 0 || server_send(server_fd, message) < 0)
		return;

	struct result lines = { 0 };
	for (bool is_answered = false;
	     !is_answered && server_receive(server_fd, CLIENT_AWAITS_COMMAND, &message) >= 0;
	     server_close_fds(&message)) {
		is_answered = message.kind == FROM_SERVER_RESULT;
		if (is_answered && result_read(&lines, message.result.result_fd) == 0)
			result_add_findings(result, &lines);
	}
	result_free(&lines);
}

void closing_lines_answer(const struct server *server, struct client *client,
			  const struct blame_message *request)
{
	struct result lines = { 0 };
	struct strings parts[BLAME_PART_COUNT] = { 0 };
	if (client->directory &&
	    lists_read(&lines.pool, request->lists_fd, parts, BLAME_PART_COUNT) == 0)
		blame(&server->supervisor,
		      &(struct failed_command){ parts[BLAME_WORDS], parts[BLAME_OUTPUTS],
						client->directory, client->number,
						request->tells_terminal },
		      &lines);
	client_send_result(client, client->wait_status, &lines);
	result_free(&lines);
}
