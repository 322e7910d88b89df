/*
 * A plan is a policy applied to this host at this moment: every path resolved, every default filled
 * in. Making one writes only in the state folder. Whatever lies in a writable folder is taken to
 * have been written by an earlier sandbox, so nothing found there ever widens the plan.
 */
#pragma once

#include "base/debug.h"
#include "base/ids.h"
#include "base/resolve.h"
#include "init/identity.h"
#include "init/layout.h"
#include "plan/core/broker_config.h"
#include "policy/policy.h"
#include "store/sealed.h"
#include "workspace/git/repo.h"

#define PLAN_STEPS_MAX POLICY_PATHS_MAX

#define PLAN_GUIDE_FOLDER "/run/hutch"
#define PLAN_GUIDE_SOURCE "guide" /* its name in the scratch tmpfs */
#define PLAN_REFUSALS_NAME "refusals"
#define PLAN_ENVD PLAN_GUIDE_FOLDER "/envd" /* in a lasting sandbox; see front/envd/main.c */
#define PLAN_STAND_IN PLAN_GUIDE_FOLDER "/worktree" /* holds its own path */
#define PLAN_GIT_COPIES "/run/hutch-git"
#define PLAN_MACHINES "machines" /* in the state folder; for saved boots */
#define PLAN_SETUPS "setups"     /* in the state folder; each folder in it is a lower */

/* A cover that a host path needs, wherever it shows inside. */
struct guard {
	enum step_kind kind;
	const char *path;
	struct origin origin;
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
	const char *excludes_file; /* on the host, if the repository's config names one */
};

/* What is guarded in the host's folders. The layout has the covers that come of it. */
struct guarded {
	struct guard *guards;
	struct config_copy *copies;
	struct private_copy *privates;
	struct tree *trees;
	size_t guard_count, copy_count, private_count, tree_count;
	struct strings missing; /* paths of --protect at which there is nothing yet */
	struct strings named;   /* paths that git config and host-run links name */
};

/* What a root of the sandbox's own is stacked from. */
struct rootfs {
	bool is_found;
	struct strings lowers;   /* the topmost first */
	const char *setup;       /* what --setup left, which lies over those; or NULL */
	const char *upper;       /* with --sudo, the folder that takes the writes */
	bool lends_usr;          /* /usr is the host's own, and not the lowers' */
	const char *usr_outline; /* for an ordinary user, what lies over it: see system_copy.h */
	struct strings env;      /* the image's */

	/* With such a root or without: these keep the copies of /etc and of the certificates from
	 * being removed, until plan_free(). --hide may call for a second copy of /etc. */
	int copy_fds[3];
	size_t copy_count;
};

/* Where hutch was started, and by whom. */
struct plan_host {
	const char *cwd;       /* NULL if it is gone */
	const char *home;      /* as $HOME spells it */
	const char *real_home; /* with links resolved */
	const char *state_folder;
};

/* What the tier adds; see tier.h. */
struct plan_tier {
	const struct tier_operations *operations;
	void *state;               /* its own */
	struct layout engine_root; /* init's root, where that is not the view */
	struct strings layers;     /* the names of its own boundaries, for the result */
	const char *guide;         /* what the command should know of it; or NULL */
	bool opens_low_ports;      /* its engine listens inside on the command's behalf */
	struct strings
		disk_mounts; /* if the root is a disk of its own: what is mounted over that */
};

/* What a lasting sandbox needs to look for its guards afresh; see plan/live_guards.h. */
struct plan_lasting {
	const char *folder;          /* where it keeps its home and root; NULL for a run */
	const char *passing;         /* the same for a run with --from; else NULL */
	const struct sealed *sealed; /* what either lies on; or NULL */
	struct layout mounts;        /* the layout as it was before its covers */
	struct guard *fixed;         /* the guards that are not surveyed */
	size_t fixed_count;
};

/* It is made by plan/stages.h, and is const from plan_freeze() on. */
struct plan {
	struct pool pool;
	const struct policy *policy;
	struct plan_draft *draft; /* see builder.h; NULL once it is frozen */
	struct plan_host host;
	struct plan_tier tier;
	struct plan_lasting lasting;

	/* Who runs what. */
	const char *home; /* inside, with no link in it */
	const char *user;
	struct identity identity;
	struct ids ids; /* looked up only for a root of the sandbox's own */
	struct strings command, env;
	struct strings given;  /* NAME=VALUE, from --env-file and --env */
	const char *directory; /* where the command starts */

	/* What it sees. */
	const char *workspace; /* or NULL */
	struct rootfs root;
	struct layout layout;
	struct guarded guarded;
	struct strings writable; /* host paths that the command can change */
	struct strings
		layered; /* those of them that --cow leaves as they are; the workspace first */
	const char *personal_ignores; /* the user's own list of names for git to ignore */

	struct broker_config broker; /* it holds the secrets */
	struct strings notices;      /* what the user should know before the run */
};

static inline const char *plan_home_as_spelled(const struct plan *plan)
{
	return plan->policy->user ? plan->home : plan->host.home;
}

/* The layer that takes the writes to the home and the root; or NULL. */
static inline const char *plan_own_layer(const struct plan *plan)
{
	return plan->lasting.folder ?: plan->lasting.passing;
}

static inline bool plan_has_rootfs(const struct plan *plan)
{
	return plan->policy->image || plan->policy->sudo || plan->policy->setup.count > 0;
}

/* A lasting sandbox may be given rules later. */
static inline bool plan_may_have_egress(const struct plan *plan)
{
	return network_has_egress(&plan->policy->network) || plan->lasting.folder;
}

/* Those rules may be a preset's, which has methods. */
static inline bool plan_may_read_tls(const struct plan *plan)
{
	return network_reads_tls(&plan->policy->network) || plan->lasting.folder;
}

/* Whether the command can put files on one of the host's disks. */
static inline bool plan_writes_to_disk(const struct plan *plan)
{
	return plan->writable.count > 0 || plan->policy->keeps.count > 0 || plan->policy->sudo ||
	       plan->lasting.folder || !policy_tier(plan->policy)->has_namespaces;
}

/* What logs and approvals are filed under. */
static inline const char *plan_project(const struct plan *plan)
{
	const char *folder = plan->workspace ?: plan->host.cwd;
	return folder ?: "/";
}

/* The step that decides what lies at a path inside. */
const struct step *layout_step_at(const struct layout *layout, const char *path);

/* Whether a host path is, or lies in, one that the sandbox sees. */
bool plan_is_shared(const struct plan *plan, const char *path);

/* The folders that a command may have written to, in this run or in an earlier one. */
struct strings plan_suspect_folders(struct pool *pool, const struct plan *plan);

/* Resolves the state folder, which need not exist. Fails if the command could lead it elsewhere. */
int plan_find_store(struct pool *pool, const struct plan *plan, const char **folder,
		    struct error *err);

/* Finds one of hutch's other programs. Refuses one that lies in a writable folder. */
int plan_find_helper(struct pool *pool, const struct strings *writable, const char *name,
		     const char **path, struct error *err);

/* A file name that stands for these strings. */
const char *plan_digest(struct pool *pool, const struct strings *parts);

/* The names of the boundaries that stand around the command. */
struct strings plan_list_layers(struct pool *pool, const struct plan *plan, int landlock_abi,
				bool has_terminal);

void plan_free(const struct plan *plan);
