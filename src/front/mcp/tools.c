/* The tools, as the model is told of them. */
#include "front/mcp/mcp.h"

/* clang-format off */
#define PATH { "path", JSON_STRING, REQUIRED, "Absolute, or from the workspace or ~" }
#define TAG { "name", JSON_STRING, REQUIRED, "Letters, digits, dots, hyphens and underscores" }

const struct tool TOOLS[] = {
	{ "run",
	  "Runs a shell line in the sandbox, with no input. Each starts afresh in the workspace: files "
	  "last, but variables and cd don't. Long output keeps its start and its end.",
	  { { "command", JSON_STRING, REQUIRED, "For bash, or for sh where there is none" },
	    { "timeout", JSON_REAL, OPTIONAL, "Seconds. Default: 120, or none in the background" },
	    { "background", JSON_TRUE, OPTIONAL, "Return at once, with a number for the job tool" },
	    { "fresh", JSON_TRUE, OPTIONAL, "Use a new sandbox with the same rules, and throw it away afterwards. "
	      "It shares no process, port or /tmp. Its changes to the workspace last unless the user gave --cow" } },
	  tool_run },
	{ "run_code",
	  "Runs Python in the sandbox, as a notebook's cell. Variables last between calls. Returns what "
	  "it printed, the value of its last expression, its plots as images, and any traceback.",
	  { { "code", JSON_STRING, REQUIRED, "Any number of lines" },
	    { "timeout", JSON_REAL, OPTIONAL, "Seconds until it is interrupted. Default: 120" },
	    { "restart", JSON_TRUE, OPTIONAL, "First kill the interpreter, which loses all variables" } },
	  tool_run_code },
	{ "job",
	  "Shows a background job's output so far, and how it ended. An ended job is shown once.",
	  { { "job", JSON_INTEGER, REQUIRED, "The number that run gave" },
	    { "wait", JSON_REAL, OPTIONAL, "Seconds to wait for its end" },
	    { "kill", JSON_TRUE, OPTIONAL, "End it first, with all that it started" } },
	  tool_job, .is_for_job = true },
	{ "read_file",
	  "Reads a text file in the sandbox. Of a long one, ask for a range of lines.",
	  { PATH,
	    { "first_line", JSON_INTEGER, OPTIONAL, "From 1" },
	    { "lines", JSON_INTEGER, OPTIONAL, "How many" } },
	  tool_read, .is_serial = true, .only_reads = true },
	{ "write_file",
	  "Makes or overwrites a file in the sandbox, and makes the folders that lead to it.",
	  { PATH, { "content", JSON_STRING, REQUIRED_ANY, "All of it" } },
	  tool_write, .is_serial = true },
	{ "edit_file",
	  "Replaces a piece of text in a file in the sandbox.",
	  { PATH,
	    { "old_text", JSON_STRING, REQUIRED, "Exactly as it stands. It must occur just once" },
	    { "new_text", JSON_STRING, REQUIRED, "What takes its place" },
	    { "replace_all", JSON_TRUE, OPTIONAL, "Replace it wherever it occurs" } },
	  tool_edit, .is_serial = true },
	{ "list_files",
	  "Lists a folder in the sandbox, with modes and sizes.",
	  { { "path", JSON_STRING, OPTIONAL, "Default: the workspace" } },
	  tool_list, .is_serial = true, .only_reads = true },
	{ "diff",
	  "Shows the workspace's changes that wait for the user's review. Only the user can apply them.",
	  { { "stat", JSON_TRUE, OPTIONAL, "List only the files" } },
	  tool_diff, .is_serial = true, .only_reads = true },
	{ "snapshot",
	  "Saves the files that the sandbox keeps to itself, under a name.",
	  { TAG }, tool_snapshot, .is_serial = true },
	{ "restore",
	  "Goes back to a snapshot. That loses later changes, ends all processes and empties /tmp.",
	  { TAG }, tool_restore, .is_serial = true },
	{ "fork",
	  "Makes another sandbox with the same rules and files, but no processes. Give the name that it "
	  "returns as any tool's sandbox.",
	  { { "snapshot", JSON_STRING, OPTIONAL, "Take the files from this snapshot, and not as they are now" } },
	  tool_fork, .is_serial = true },
	{ 0 },
};
/* clang-format on */
