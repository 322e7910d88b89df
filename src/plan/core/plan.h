/*
 * A plan is a policy applied to this host at this moment: every path resolved, every default filled
 * in. Making one writes only in the state folder. Whatever lies in a writable folder is taken to
 * have been written by an earlier sandbox, so nothing found there ever widens the plan.
 */
#pragma once

#include "base/ids.h"
#include "base/resolve.h"
#include "init/identity.h"
#include "init/layout.h"
#include "net/broker_config.h"
#include "workspace/git/repo.h"

#include "policy/policy.h"
#include "tiers/guest/config.h"
#include "tiers/landlock/plan.h"

#define PLAN_STEPS_MAX 8192
#define PLAN_TEMP_SHARE_OF_RAM 4 /* a quarter */

#define PLAN_GUIDE_FOLDER "/run/hutch"
#define PLAN_GUIDE_SOURCE "guide" /* its name in the scratch tmpfs */
#define PLAN_REFUSALS_NAME "refusals"
#define PLAN_STAND_IN PLAN_GUIDE_FOLDER "/worktree" /* holds its own path */
#define PLAN_GIT_COPIES "/run/hutch-git"
#define PLAN_MACHINES "machines" /* in the state folder; for saved boots */
#define PLAN_SETUPS "setups"     /* in the state folder; each folder in it is a lower */

/* A cover that a host path needs, wherever it shows inside. */
struct guard {
	enum step_kind kind;
	const char *path;
	const char *origin;
	const char *text;
	bool is_surveyed; /* a lasting sandbox looks for it afresh before each command */
};

/* A git config file that the sandbox gets a private, writable copy of. */
struct config_copy {
	const char *host_path;
	const char *scratch_path;
	struct gitconfig
		host; /* the file as it was at the start, or when changes were last carried */
	struct gitconfig shown; /* the copy as it was then */
	struct pool pool;       /* holds those once they have been carried */
};

/* Another file that the sandbox gets a private, writable copy of: a log of git's, or an agent's
 * answers. */
struct private_copy {
	const char *host_path, *scratch_path;
	const char *shown; /* the copy at the start, or when changes were last carried */
	bool is_answers;
};

/* A working tree whose git config the sandbox gets a copy of. */
struct tree {
	const char *top;
	const char *ignore_path; /* inside: the file that keeps covered paths out of git's sight */
};

struct workspace;

/* What a root of the sandbox's own is stacked from. */
struct rootfs {
	bool is_found;
	struct strings lowers; /* the topmost first */
	const char *setup;     /* what --setup left, which lies over those; or NULL */
	const char *upper;     /* with --sudo, the folder that takes the writes */
	bool lends_usr;        /* /usr is the host's own, and not the lowers' */
	struct strings env;    /* the image's */
};

/* What a lasting sandbox needs for that; see late.h. */
struct late {
	struct layout mounts; /* the layout as it was before its covers */
	struct guard *fixed;  /* the guards that are not surveyed */
	size_t fixed_count;
	struct pool *pools, spare;
	size_t pool_count, pool_room;
};

struct plan {
	struct pool pool;
	const struct policy *policy;

	const char *cwd;       /* the launcher's; NULL if it is gone */
	const char *home;      /* as $HOME spells it */
	const char *real_home; /* with links resolved */
	const char *state_folder;

	const char *user;
	const char *workspace; /* or NULL */
	const char *directory; /* where the command starts */
	struct identity identity;
	struct ids ids; /* looked up only for a root of the sandbox's own */
	struct rootfs root;
	const char *lasting_folder; /* where a lasting sandbox keeps its home and root; else NULL */
	struct layout base;         /* what every sandbox on this host has */
	struct layout layout;
	struct late late;
	struct bare_plan bare;

	/* For a tier that has a guest. */
	struct layout engine_root;
	struct guest_config guest;
	const char *engine_path;
	const char *kvm_node; /* to make; or NULL */

	struct strings command, env;
	struct strings given; /* NAME=VALUE, from --env-file and --env */
	bool has_given;

	struct broker_config broker; /* it holds the secrets */
	struct trust {
		struct strings certificates; /* the system's come first */
		size_t system_count;
		bool is_shown; /* inside, in place of the system's own */
	} trust;

	struct strings writable; /* host paths that the command can change */
	struct strings
		layered; /* those of them that --cow leaves as they are; the workspace first */
	struct strings hidden; /* host paths that no grant may show */
	struct strings
		absent; /* host-run paths outside the table's, at which there is nothing yet */
	struct strings missing; /* the same for --protect */
	struct strings named;   /* those, and the paths that git config and host-run links name */
	struct workspace
		*survey;     /* borrowed from a supervisor; without one, no checkpoint is made */
	struct gitrepo repo; /* the workspace's */
	struct gitconfig personal_git;
	struct private_copy *privates;
	size_t private_count;
	struct guard *guards;
	size_t guard_count;
	struct config_copy *copies;
	size_t copy_count;
	struct tree *trees;
	size_t tree_count;
	const char *personal_ignores; /* the user's own list of names for git to ignore */

	bool is_surveying;      /* the guards that are added now are surveyed */
	struct strings notices; /* what the user should know before the run */
};

/* A plan is made in three stages. The first settles grants and identity. Free it even on failure.
 */
int plan_begin(struct plan *plan, const struct policy *policy, struct error *err);

static inline bool plan_has_rootfs(const struct plan *plan)
{
	return plan->policy->image || plan->policy->sudo || plan->policy->setup.count > 0;
}

/* A lasting sandbox may be given rules later. */
static inline bool plan_may_have_egress(const struct plan *plan)
{
	return network_has_egress(&plan->policy->network) || plan->lasting_folder;
}

/* Whether the command can put files on one of the host's disks. */
static inline bool plan_writes_to_disk(const struct plan *plan)
{
	return plan->writable.count > 0 || plan->policy->keeps.count > 0 || plan->policy->sudo ||
	       plan->lasting_folder || plan->policy->tier == TIER_LANDLOCK;
}

/* Finds the lowers. With `may_make`, an image is fetched or the system is copied, if need be;
 * without, that gives -ENOENT. */
int plan_find_root(struct plan *plan, bool may_make, struct error *err);

/* Then says where the result of --setup belongs. */
int plan_find_setup(struct plan *plan, struct error *err);

int plan_base(struct plan *plan, struct error *err);

/* Does the rest. `result_path` is the result file's resolved path, or NULL. */
int plan_complete(struct plan *plan, const char *result_path, struct error *err);

/* Fills in the certificates that are trusted inside. `pem` is the sandbox's own authority, or "".
 */
int plan_add_authority(struct plan *plan, const char *pem, struct error *err);

/* Makes the plan for one command in a lasting sandbox. `ambient` variables give way to the
 * sandbox's --env. It borrows from that one: free only its pool. */
int plan_derive(struct plan *plan, const struct plan *sandbox, const struct strings *command,
		const struct strings *variables, const struct strings *ambient, const char *cwd,
		struct error *err);

/* Catches up with a policy whose network rules have changed. */
int plan_change_network(struct plan *plan, struct error *err);

void plan_free(struct plan *plan);

/* Makes just enough of a lasting sandbox's plan to list the paths that its options keep it from
 * changing. */
int plan_list_kept(struct plan *plan, const struct policy *policy, struct strings *paths,
		   struct error *err);

/* Resolves the state folder, which need not exist. Fails if the command could lead it elsewhere. */
int plan_find_store(struct plan *plan, const char **folder, struct error *err);

/* Finds one of hutch's other programs. Refuses one that lies in a writable folder. */
int plan_find_helper(struct pool *pool, const struct strings *writable, const char *name,
		     const char **path, struct error *err);

/* Has a copy of git config start as an earlier run left it. */
void plan_resume_config(struct plan *plan, const struct config_copy *copy, const char *text);

/* What logs and approvals are filed under. */
static inline const char *plan_project(const struct plan *plan)
{
	return plan->workspace ?: plan->cwd ?: "/";
}

uint64_t plan_ram_bytes(void);

/* Whether a variable of the launcher's goes in unasked. */
bool plan_passes_variable(const char *name);

/* The folders that a command may have written to, in this run or in an earlier one. */
struct strings plan_suspect_folders(struct plan *plan);

/* The step that decides what lies at a path inside. */
const struct step *plan_step_at(const struct plan *plan, const char *path);
