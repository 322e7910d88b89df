/* Only the names of a project's files are looked at, so nothing in them reaches the template. */
#include "policy/definition/template.h"

#include <unistd.h>

#include "base/path.h"
#include "policy/definition/parse.h"

static const struct {
	const char *kind, *preset;
	const char *markers[6];
} PROJECTS[] = {
	{ "Node", "@npm", { "package.json" } },
	{ "Python", "@pypi", { "pyproject.toml", "requirements.txt", "setup.py", "Pipfile" } },
	{ "Rust", "@crates", { "Cargo.toml" } },
	{ "Go", "@go", { "go.mod" } },
	{ "Java", "@maven", { "pom.xml", "build.gradle", "build.gradle.kts" } },
	{ "Ruby", "rubygems.org", { "Gemfile" } },
};

static const char HEAD[] =
	"# The sandbox for this project. Each key is an option of `hutch run --help`, and a\n"
	"# flag overrides it. Paths are relative to this file. `hutch explain` shows the result.\n"
	"# What tightens applies at once. What loosens needs `hutch trust`, and so does each new grant.\n";

static const char NETWORK[] = "\n"
			      "# Hosts that the command may reach. Quote what begins with @ or *.\n"
			      "allow:\n";

static const char REST[] =
	"  # - '@github'\n"
	"  # - '*.example.com'\n"
	"  # - GET docs.example.com/*\n"
	"\n"
	"# The command gets a placeholder, and only that host gets the value.\n"
	"# secret: [GITHUB_TOKEN@api.github.com]\n"
	"\n"
	"# A port inside on your localhost, and one of yours inside.\n"
	"# publish: [3000]\n"
	"# host-port: [5432]\n"
	"\n"
	"# Out of reach, and read-only. Untracked .env files are hidden anyway.\n"
	"# hide: ['**/*.pem']\n"
	"# protect: [.github]\n"
	"\n"
	"# Keep changes in a layer, for `hutch diff` and `hutch apply`.\n"
	"# cow: true\n"
	"\n"
	"# A private folder that lasts from run to run.\n"
	"# keep: [~/.cache]\n"
	"\n"
	"# env:\n"
	"#   CI: 1\n"
	"\n"
	"# Another root, and commands that prepare it. They run once, as root, and are cached.\n"
	"# They do not see this folder.\n"
	"# image: debian:12\n"
	"# setup:\n"
	"#   - apt-get update && apt-get install -y build-essential\n"
	"\n"
	"# Limits on all processes together.\n"
	"# memory: 2G\n"
	"# cpus: 2\n"
	"# timeout: 1h\n";

static const char *find_marker(struct pool *pool, const char *folder, const char *const *markers)
{
	while (*markers && access(path_join(pool, folder, *markers), F_OK) < 0)
		markers++;
	return *markers;
}

void definition_template(struct pool *pool, const char *folder, struct text *out,
			 struct strings *kinds)
{
	text_printf(out, "%sversion: %d\n%s", HEAD, DEFINITION_FORMAT_VERSION, NETWORK);
	for (size_t i = 0; i < COUNT_OF(PROJECTS); i++) {
		const char *marker = find_marker(pool, folder, PROJECTS[i].markers);
		if (!marker)
			continue;
		text_printf(out, "  - '%s' # for %s\n", PROJECTS[i].preset, marker);
		strings_add(pool, kinds, PROJECTS[i].kind);
	}
	text_put(out, REST);
}
