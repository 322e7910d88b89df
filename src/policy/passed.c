#include "policy/passed.h"

#include "base/util.h"

const char *const PASSED_ALWAYS[] = {
	"TERM",
	"COLORTERM",
	"NO_COLOR",
	"TZ",
	"GIT_AUTHOR_NAME",
	"GIT_AUTHOR_EMAIL",
	"GIT_COMMITTER_NAME",
	"GIT_COMMITTER_EMAIL",
	NULL,
};

/* These name what the host has installed, and so mean nothing in an image. */
const char *const PASSED_WITH_SYSTEM[] = {
	"PATH",
	"SHELL",
	"LANG",
	"LANGUAGE",

	/* By name: ssh forwards LC_*, so people keep other things under that prefix. */
	"LC_ALL",
	"LC_COLLATE",
	"LC_CTYPE",
	"LC_MESSAGES",
	"LC_MONETARY",
	"LC_NUMERIC",
	"LC_TIME",

	/* Where toolchains lie, and which version is chosen. */
	"PYENV_ROOT",
	"PYENV_VERSION",
	"RBENV_ROOT",
	"RBENV_VERSION",
	"NODENV_ROOT",
	"CARGO_HOME",
	"RUSTUP_HOME",
	"RUSTUP_TOOLCHAIN",
	"MISE_DATA_DIR",
	"ASDF_DATA_DIR",
	"VOLTA_HOME",
	"VIRTUAL_ENV",
	"CONDA_PREFIX",
	"JAVA_HOME",
	"GOROOT",

	/* Where terminals' descriptions lie; and on NixOS, locales, time zones and a loader. */
	"TERMINFO",
	"TERMINFO_DIRS",
	"LOCALE_ARCHIVE",
	"TZDIR",
	"NIX_LD",
	"NIX_LD_LIBRARY_PATH",
	NULL,
};

bool passed_unasked(const char *name)
{
	return listed(PASSED_ALWAYS, name) || listed(PASSED_WITH_SYSTEM, name);
}
