#include <stdio.h>

#include "front/cli/cli.h"
#include "policy/options.h"

static const char OVERVIEW[] =
	"hutch runs a command that you don't trust. It sees your project and your\n"
	"toolchains, but not your keys, your other files or the network.\n"
	"\n"
	"Usage:\n"
	"  hutch run [OPTIONS] [--] COMMAND [ARG...]   run a command in a sandbox\n"
	"  hutch run claude|codex|gemini|opencode      run an agent, with its profile\n"
	"  hutch login | logout PROFILE                log an agent in, for all projects\n"
	"  hutch create NAME [OPTIONS]                 make a sandbox that lasts, and start it\n"
	"  hutch exec NAME [--] COMMAND [ARG...]       run a command in a lasting sandbox\n"
	"  hutch attach NAME [NUMBER]                  return to one whose terminal was closed\n"
	"  hutch stop | pause | start NAME             end or halt its processes, or bring it back\n"
	"  hutch update NAME [OPTIONS]                 change its rules, ports or limits\n"
	"  hutch cp NAME:PATH PATH | PATH NAME:PATH    copy files out or in\n"
	"  hutch mcp [OPTIONS]                         serve a sandbox's tools to an MCP client\n"
	"  hutch serve [OPTIONS]                       serve sandboxes to programs written for E2B\n"
	"  hutch batch [OPTIONS] FILE                  run many jobs, each in its own sandbox\n"
	"  hutch image pull|import|ls|rm               manage the images for --image\n"
	"  hutch explain [NAME] [OPTIONS] [--json]     show what a run would be allowed\n"
	"  hutch init | trust                          write a hutch.yaml, or let it loosen\n"
	"  hutch diff | undo | redo                    review or take back what the last run did\n"
	"  hutch accept [PATH...]                      take a file that hutch has set aside\n"
	"  hutch diff NAME | apply [NAME]              review or take what a --cow run did\n"
	"  hutch ls | rm NAME | prune                  list or remove sandboxes\n"
	"  hutch snapshot | restore NAME TAG           mark a state, or go back to it\n"
	"  hutch fork NAME[@TAG] NEW...                make more sandboxes of one\n"
	"  hutch approve [ID|HOST ANSWER]              answer a run that has --ask\n"
	"  hutch log [NAME] [--json]                   show what was reached, or refused\n"
	"  hutch doctor [--json]                       check what this host can enforce\n"
	"  hutch help COMMAND | --version\n"
	"\n"
	"Start with:  hutch run -- make test\n";

static const char RUN[] =
	"Usage: hutch run [OPTIONS] [--] COMMAND [ARG...]\n"
	"\n"
	"Runs COMMAND in a sandbox. It can change the workspace, apart from git hooks and\n"
	"settings that your machine would run. It can read system folders and the\n"
	"toolchains on PATH. It has an empty home, and no network but what you allow.\n"
	"The project's secrets, such as .env files and keys, are hidden at any depth.\n"
	"'hutch diff' shows what the run changed, and 'hutch undo' takes that back.\n";

static const char RUN_END[] =
	"\n"
	"Limits apply to all of the run's processes together. Each also takes 'none'.\n"
	"\n"
	"Exit status:\n"
	"  the command's own, or 128+N if signal N ended it\n"
	"  124  a time limit        125  hutch failed or refused\n"
	"  126  not executable      127  not found\n"
	"  137  the memory or disk limit\n"
	"\n"
	"Examples:\n"
	"  hutch run -- make test\n"
	"  hutch run claude            (with no --, an agent's profile applies)\n"
	"  hutch run --cow --name fix -- ./agent\n"
	"  hutch run --allow @npm -- npm ci\n"
	"  hutch run --secret GITHUB_TOKEN@api.github.com --publish 3000 -- ./agent\n"
	"  hutch run --hide '**/*.pem' --timeout 10m -- ./agent\n"
	"  hutch run --no-workspace --read job.py:/in/job.py --write out:/out \\\n"
	"      --memory 512M -- python3 /in/job.py\n";

static const char LOGIN[] =
	"Usage: hutch login PROFILE [OPTIONS] [-- COMMAND [ARG...]]\n"
	"       hutch logout PROFILE\n"
	"\n"
	"login runs the agent's own login, or COMMAND, in a sandbox that has no project.\n"
	"hutch keeps the tokens, renews them, and lends them to each run of that profile,\n"
	"which sees only placeholders. The options are those of 'hutch run'.\n"
	"logout forgets that login, and those that were made inside projects.\n";

static const char CREATE[] =
	"Usage: hutch create NAME [OPTIONS]\n"
	"\n"
	"Makes a sandbox that lasts, and starts it. Run commands in it with 'hutch exec'.\n"
	"Services live on between them. Its home, its root under --sudo and its workspace\n"
	"under --cow are kept until 'hutch rm'. Limits bound all of its processes\n"
	"together, from each start to the next stop. The options are those of 'hutch run',\n"
	"but for --name and --result.\n";

static const char EXEC[] =
	"Usage: hutch exec NAME [OPTIONS] [--] COMMAND [ARG...]\n"
	"\n"
	"Runs COMMAND in a sandbox that 'hutch create' made, on a terminal or on pipes.\n"
	"What it leaves in the background lives on. Exit statuses are those of 'hutch run'.\n"
	"\n"
	"  --timeout TIME        then end it, and all that it started\n"
	"  --env NAME[=VALUE]    pass a variable in, or set it\n"
	"  --cwd DIR             start it in that folder inside\n"
	"  --result FILE         write how it ended, as JSON\n";

static const char ATTACH[] =
	"Usage: hutch attach NAME [NUMBER]\n"
	"\n"
	"A command that 'hutch exec' started on a terminal lives on when that is closed.\n"
	"This returns to it, shows the last 256K of what it wrote meanwhile, and exits\n"
	"with its status. Unless just one command is detached, it lists their numbers.\n"
	"With a NUMBER, it also takes a command away from another terminal.\n";

static const char STOP[] =
	"Usage: hutch stop NAME...    end its processes: SIGTERM, and SIGKILL after 5 seconds\n"
	"       hutch pause NAME...   halt them, and keep their memory\n"
	"       hutch start NAME...   let a paused one go on, or bring a stopped one back\n"
	"\n"
	"A start takes secrets and passed variables from your environment afresh.\n";

static const char UPDATE[] =
	"Usage: hutch update NAME [OPTIONS] [--remove OPTIONS]\n"
	"       hutch update NAME --json\n"
	"\n"
	"Adds options to a lasting sandbox or a run, as 'hutch ls' names it, and takes away\n"
	"those after --remove. With neither, it lists those that it has. --allow, --deny,\n"
	"--add-host, --publish and a new --read take effect at once, and so does a run's\n"
	"new --write. For others, stop the sandbox first.\n"
	"\n"
	"Example:\n"
	"  hutch update dev --allow @npm --publish 3000 --remove --allow @pypi\n";

static const char CP[] =
	"Usage: hutch cp NAME:PATH PATH    copy out of a running sandbox\n"
	"       hutch cp PATH NAME:PATH    copy into it\n"
	"\n"
	"Folders are copied whole, and the links in them stay links. If the second path is\n"
	"a folder, the copy goes into it. Inside, a relative path starts at the workspace.\n";

static const char EXPLAIN[] =
	"Usage: hutch explain [OPTIONS] [--json]\n"
	"       hutch explain NAME [--json]\n"
	"       hutch explain [NAME | OPTIONS] --path PATH | --host HOST[:PORT] [--json]\n"
	"\n"
	"Shows what 'hutch run' would allow with the same options, where each grant comes\n"
	"from, and what this host can't enforce. It runs no command. NAME is a lasting\n"
	"sandbox, which is shown with its own options, or else a profile.\n"
	"\n"
	"With --path or --host, it says why that is or isn't in reach, and which flag would\n"
	"change it. Both may be repeated. No name is looked up, and no packet is sent.\n";

static const char INIT[] =
	"Usage: hutch init [--print]\n"
	"       hutch init --schema\n"
	"\n"
	"Writes a commented hutch.yaml that suits the project in the current folder. Each\n"
	"option of 'hutch run' is a key there. It never replaces a file: --print writes to\n"
	"standard output instead. --schema prints the file's JSON schema.\n";

static const char TRUST[] =
	"Usage: hutch trust [FILE] [--yes]\n"
	"       hutch trust [FILE] --forget\n"
	"\n"
	"A project's hutch.yaml may always tighten the sandbox. To loosen it, it must be\n"
	"trusted. This shows the file and what it loosens, and asks you. Trust holds until\n"
	"the file grants more or guards less, in the repository's other worktrees too.\n"
	"With no terminal, --yes gives the answer. --forget takes it back.\n";

static const char DOCTOR[] =
	"Usage: hutch doctor [--json]\n"
	"\n"
	"Tries each step of making a sandbox, and names the fix for any that fails.\n"
	"Exits 0 if 'hutch run' works here, even with gaps, and 1 if it doesn't.\n";

static const char APPROVE[] =
	"Usage: hutch approve                    wait for questions, and answer each\n"
	"       hutch approve ID|HOST ANSWER     answer one\n"
	"       hutch approve --list | --json    show open questions and lasting approvals\n"
	"       hutch approve --forget HOST      take back an 'always'\n"
	"\n"
	"With 'hutch run --ask', a connection that no rule covers waits for an answer:\n"
	"  once    the connections that wait now\n"
	"  run     that host, on any port, until the run ends\n"
	"  always  the same, in every run of that project that has --ask\n"
	"  no      refuse it until the run ends, as happens if no one answers\n";

static const char LOG[] =
	"Usage: hutch log [NAME|RUN] [--list] [--json]\n"
	"\n"
	"Shows the network decisions of a run: by default the last one of this project,\n"
	"or else the last of all. --list names the runs. --json prints JSON lines.\n"
	"For a lasting sandbox, it also shows each start, command, update and stop.\n";

static const char DIFF[] =
	"Usage: hutch diff [NAME[@TAG]] [--stat|--json] [--ignored] [-- PATH...]\n"
	"\n"
	"Shows what a run changed, as a patch that 'git apply' takes: a --cow sandbox by\n"
	"its name, or else this project's last run or latest sandbox. Lines that begin\n"
	"with # tell of git's own state, and mark risky files. What git ignores is summed\n"
	"up in one line, unless you give --ignored. With @TAG, it shows what has changed\n"
	"in the workspace since that snapshot.\n";

static const char UNDO[] =
	"Usage: hutch undo [--dry-run] [PATH...]\n"
	"       hutch redo [--dry-run]\n"
	"\n"
	"undo takes back the last run that changed this project: files, modes, links and\n"
	"git's own state. Run it again for the run before. What you have changed since\n"
	"stays. Installed packages and large ignored folders are left out, and named.\n"
	"redo reverses the last undo.\n"
	"\n"
	"  --dry-run    list what would change\n";

static const char ACCEPT[] =
	"Usage: hutch accept [PATH...]\n"
	"\n"
	"A git hook, or the settings of an editor, a shell or an agent, is set aside if it\n"
	"is written during a run, since your machine would run it. This puts it back at\n"
	"PATH, which may be a folder. With no PATH, it lists the files, and where to read them.\n";

static const char APPLY[] =
	"Usage: hutch apply [NAME] [--allow-risky] [-i] [--ours|--theirs] [-- PATH...]\n"
	"\n"
	"Brings a sandbox's changes and commits to your workspace: all, the named paths,\n"
	"or with -i those that you say yes to. Your own changes are merged, or else it\n"
	"stops before it changes anything. If it is cut off, run it again.\n"
	"\n"
	"In a conflict, --ours keeps your file and --theirs takes the sandbox's. Or edit\n"
	"your file to resolve it, and apply again.\n"
	"\n"
	"What your machine would run by itself, such as git hooks and editor tasks, is\n"
	"held back without --allow-risky.\n";

static const char MANAGE[] =
	"Usage: hutch ls [--json]                   list sandboxes and runs, with ports\n"
	"       hutch rm [--force] NAME...          stop them, and throw them away\n"
	"       hutch prune [--dry-run]             remove layers with no change or snapshot,\n"
	"                                           unused copies for --sudo and --setup,\n"
	"                                           VMs' saved boots, and expired checkpoints\n"
	"       hutch prune --older-than 7d         remove all sandboxes, checkpoints and\n"
	"                                           set-aside files that have lain so long\n";

static const char SNAPSHOT[] =
	"Usage: hutch snapshot NAME TAG   save the sandbox's changes as they are now\n"
	"       hutch snapshot --remove NAME TAG\n"
	"       hutch restore NAME TAG    go back to that, and lose what came after\n"
	"       hutch fork NAME[@TAG] NEW...\n"
	"                                 make other sandboxes from its state, or a snapshot\n"
	"\n"
	"With --cow they cover the layer, and your own later edits show through where it has\n"
	"none. Without, a snapshot covers the project itself, as far as 'hutch undo' does.\n"
	"A lasting sandbox's home and root are covered too. Snapshots and forks share what\n"
	"they have in common. A sandbox with a process in it is paused while its latest\n"
	"changes are copied. One that runs is stopped and started again for a restore.\n";

static const char IMAGE[] =
	"Usage: hutch image pull [--platform OS/ARCH] NAME...\n"
	"       hutch image import [--platform OS/ARCH] PATH[:TAG] [NAME]\n"
	"       hutch image ls [--json]\n"
	"       hutch image rm NAME|PATH|ID...\n"
	"\n"
	"Keeps the images that --image uses as a sandbox's root.\n"
	"\n"
	"  pull     downloads an image, or what its tag now stands for. It uses the\n"
	"           logins that 'docker login' stored\n"
	"  import   reads an OCI layout, an archive of one or from 'docker save', or a\n"
	"           root as a folder or a tar archive. Without NAME, the image goes by\n"
	"           the name that the archive gives it, or else by its path\n"
	"  ls       lists them. Files that several share count in the size of each\n"
	"  rm       removes one, and the files that no other image uses\n"
	"\n"
	"Examples:\n"
	"  hutch image pull debian:12\n"
	"  hutch image import ./app.tar app:1 && hutch run --image app:1 -- make test\n";

static const char MCP[] =
	"Usage: hutch mcp [--name NAME] [--attach NAME]... [--forks N] [--fresh N]\n"
	"                 [OPTIONS]\n"
	"\n"
	"Serves the Model Context Protocol on standard input and output. Its tools run\n"
	"commands and edit files in one lasting sandbox, which has the options of\n"
	"'hutch create'. No tool can change those, or apply changes to your files.\n"
	"\n"
	"The sandbox is removed at the end, unless it has a --name, or changes under --cow.\n"
	"\n"
	"  --attach NAME   also serve a sandbox that exists; with no other option, only that\n"
	"  --forks N       let the client make up to N forks, each with limits of its own\n"
	"  --fresh N       let it run N commands at a time in fresh sandboxes, likewise\n";

static const char SERVE[] =
	"Usage: hutch serve [OPTIONS]\n"
	"\n"
	"Serves E2B's API, and prints the variables that its SDKs need, as lines for a shell.\n"
	"The key is your E2B_API_KEY, or a random one. Each sandbox has the options of\n"
	"'hutch create' that you give here, and no client can get more. It shares no folder\n"
	"unless you name one. --timeout is the longest life that a client may ask for.\n"
	"\n"
	"  --listen ADDR:PORT       by default 127.0.0.1:49982; other addresses need TLS\n"
	"  --tls-cert FILE          the certificate chain, in PEM\n"
	"  --tls-key FILE           its private key\n"
	"  --domain HOST[:PORT]     how clients reach the server; ports are at PORT-ID.HOST\n"
	"  --template NAME=SOURCE   offer SANDBOX[@TAG] or image:IMAGE under that name\n"
	"  --no-sudo                give sandboxes no sudo, and a read-only root\n"
	"  --max-sandboxes N        running, paused and snapshots together; by default 1000\n"
	"  --spares N               keep that many ready for each default template; 2\n"
	"  --node NAME              this server's name, which is part of each sandbox's id\n"
	"  --peer NAME=URL          another server, to pass requests on to\n"
	"  --peer-ca FILE           the authority of the peers' certificates\n"
	"\n"
	"Example:\n"
	"  hutch serve --allow @pypi\n";

static const char BATCH[] =
	"Usage: hutch batch [OPTIONS] FILE\n"
	"\n"
	"Runs each line of FILE, or of standard input for -, in a sandbox of its own, and\n"
	"prints a line of JSON for each. If it is cut off, the same command resumes it.\n"
	"\n"
	"  {\"id\": \"a\", \"command\": \"make test\", \"timeout\": \"60s\", \"env\": {\"CI\": 1}}\n"
	"\n"
	"  -j, --jobs N          at a time (default: the number of cores; on Nomad, 64)\n"
	"  --max-output SIZE     kept of each job's stdout and stderr (default: 64K)\n"
	"  --fresh               drop the results of a run that was cut off\n"
	"  --on local|nomad      run them here, or on the cluster at $NOMAD_ADDR\n"
	"\n"
	"Each option of 'hutch run' can be a key of a job, or a flag here for every job.\n"
	"Exits 0 if every job did, 1 if not, and 125 if the batch could not be finished.\n";

/* clang-format off */
static const struct {
	const char *subcommand, *text;
} PAGES[] = {
	{ "run", RUN }, { "explain", EXPLAIN }, { "doctor", DOCTOR }, { "approve", APPROVE },
	{ "log", LOG }, { "diff", DIFF }, { "apply", APPLY }, { "ls", MANAGE }, { "rm", MANAGE },
	{ "prune", MANAGE }, { "snapshot", SNAPSHOT }, { "restore", SNAPSHOT }, { "fork", SNAPSHOT },
	{ "undo", UNDO }, { "redo", UNDO }, { "accept", ACCEPT },
	{ "create", CREATE }, { "exec", EXEC }, { "stop", STOP }, { "start", STOP },
	{ "attach", ATTACH }, { "pause", STOP }, { "serve", SERVE },
	{ "update", UPDATE }, { "cp", CP }, { "image", IMAGE },
	{ "init", INIT }, { "trust", TRUST }, { "mcp", MCP }, { "batch", BATCH },
	{ "login", LOGIN }, { "logout", LOGIN },
};
/* clang-format on */

static void print_options(bool is_lasting)
{
	const char *group = "";
	for (const struct option_spec *option = OPTIONS; option->name; option++) {
		if (is_lasting &&
		    listed((const char *const[]){ "name", "cwd", "result", NULL }, option->name))
			continue;
		if (!same(group, option->group))
			printf("\n%s:\n", group = option->group);
		char usage[64];
		snprintf(usage, sizeof(usage), "--%s %s", option->name,
			 option->argument ? option->argument : "");
		printf(strlen(usage) > 21 ? "  %s\n                        %s\n" : "  %-21s %s\n",
		       usage, option->help);
	}
}

int cli_help(const char *subcommand)
{
	const char *text = OVERVIEW;
	for (size_t i = 0; subcommand && i < COUNT_OF(PAGES); i++)
		if (same(PAGES[i].subcommand, subcommand))
			text = PAGES[i].text;
	fputs(text, stdout);
	if (text == RUN || text == EXPLAIN || text == CREATE)
		print_options(text == CREATE);
	fputs(text == RUN ? RUN_END : "", stdout);
	return console_finish_output(0);
}
