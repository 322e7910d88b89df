/* The sandbox's file view, as a list of steps that is built first and carried out later. */
#pragma once

#include <sys/types.h>

#include "base/util.h"

/* Steps at one path are carried out in this order. */
enum step_kind {
	STEP_STACK,   /* an overlay of folders in the store; see stack.h */
	STEP_SEALED,  /* a read-only folder that holds only what later steps put there */
	STEP_PRIVATE, /* an empty, writable folder that goes with the sandbox */
	STEP_KEPT,    /* a private folder in the store, which outlasts the sandbox */
	STEP_PROC,
	STEP_PTYS,
	STEP_SHARE, /* a host file or folder */
	STEP_DEVICE,
	STEP_FILE,
	STEP_LINK,

	/* Covers lie over something that is shared. */
	STEP_PIN,      /* unchanged, but it can't be renamed or removed */
	STEP_PROTECT,  /* read-only */
	STEP_REDIRECT, /* a link to a private copy */
	STEP_BLANK,    /* empty, or with only its `text` */
	STEP_DENY,     /* unreadable */
};

/* Who wants a step, where that decides how it is treated. */
enum origin_kind {
	ORIGIN_OTHER,
	ORIGIN_SYSTEM,
	ORIGIN_TOOLCHAIN,
	ORIGIN_CACHE,         /* a package manager's; see cache.h */
	ORIGIN_TOOL_SETTINGS, /* a copy of a package manager's */
	ORIGIN_TIER,
	ORIGIN_GIT_FILE, /* one that hutch writes for git */
	ORIGIN_GIT_CONFIG,
	ORIGIN_GIT_HOOKS,
	ORIGIN_ANSWERS, /* an agent's */
	ORIGIN_SOCKET,
	ORIGIN_HIDE,
	ORIGIN_PROTECT,
	ORIGIN_RESULT,
};

struct origin {
	enum origin_kind kind;
	const char *label; /* it is only ever shown */
};

#define FROM(label) ((struct origin){ ORIGIN_OTHER, label })
#define FROM_SYSTEM ((struct origin){ ORIGIN_SYSTEM, "system" })
#define FROM_TOOLCHAIN ((struct origin){ ORIGIN_TOOLCHAIN, "toolchain" })
#define FROM_CACHE ((struct origin){ ORIGIN_CACHE, "package cache" })
#define FROM_TOOL_SETTINGS ((struct origin){ ORIGIN_TOOL_SETTINGS, "package settings" })
#define FROM_TIER ((struct origin){ ORIGIN_TIER, "--isolation" })
#define FROM_GIT ((struct origin){ ORIGIN_GIT_FILE, "git" })
#define FROM_GIT_CONFIG ((struct origin){ ORIGIN_GIT_CONFIG, "git config" })
#define FROM_GIT_HOOKS ((struct origin){ ORIGIN_GIT_HOOKS, "git hooks" })
#define FROM_ANSWERS ((struct origin){ ORIGIN_ANSWERS, "agent settings" })
#define FROM_SOCKET ((struct origin){ ORIGIN_SOCKET, "host socket" })
#define FROM_HIDE ((struct origin){ ORIGIN_HIDE, "--hide" })
#define FROM_PROTECT ((struct origin){ ORIGIN_PROTECT, "--protect" })
#define FROM_RESULT ((struct origin){ ORIGIN_RESULT, "--result" })

/* NOLINTNEXTLINE(*Padding): tables give the first fields by position */
struct step {
	enum step_kind kind;
	const char *path;   /* inside; clean */
	const char *source; /* the host's path; for STACK, SEALED and PRIVATE, a name in the scratch
			       tmpfs */
	const char *text;   /* FILE and BLANK: the content; LINK and REDIRECT: the target */
	struct origin origin;
	bool writable;
	bool is_dir;
	bool requested; /* by the user; other steps give way to it */
	bool as_owner;  /* started by root, the command has the owner's rights here */
	bool is_base;   /* part of every sandbox, and built while the rest is still being planned */
	bool trusted;   /* only root can change the way to its source */
	bool in_host;   /* the step lies in a host folder, where nothing may be created */
	bool past_host; /* the way to it leads through a host folder, which others may change */
	bool is_layered;           /* under --cow: writes go elsewhere than to the source */
	bool is_overlay;           /* as against a whole copy, or a KEPT folder by itself */
	bool is_socket;            /* of a SHARE: the command may connect to it */
	bool is_program;           /* of a FILE */
	bool is_over_host;         /* beneath a STACK's lowers lies the host's folder at its path */
	const char *const *lowers; /* of a STACK or an underlay, topmost first, then NULL */
	const char *const *sealed; /* what lies right beneath `layer`, likewise; or NULL */
	const char *const *omitted; /* of a cache: what stays outside; NULL, or it ends with that */
	size_t size;                /* of a FILE's content, which may then hold NULs; or 0 */
	const char *layer;          /* where its writes go, once it is mounted */
	size_t outer;               /* the index of the nearest step that holds it */

	/* Of a share's source when it was planned. */
	dev_t dev;
	ino_t ino;
	uid_t uid;
	gid_t gid;
};

/* Sorted with path_compare(), but for covers that come later; the first step is for "/". */
struct layout {
	struct step *steps;
	size_t count;
	uint64_t temp_bytes; /* for all private folders together; 0 for no bound */
	bool is_lasting;     /* what is written must survive a crash of the machine */
	bool has_guest;      /* it is the view of a tier that has one; see engine.h */
	bool holds_pins;     /* that is gVisor, which copies the mounts */
	bool is_nested;      /* the command may make namespaces; see nested.h */
	bool keeps_base;     /* every step of the base is still here, where it was */
};

static inline bool step_is_cover(const struct step *step)
{
	return step->kind >= STEP_PIN;
}

static inline size_t step_count_sealed(const struct step *step)
{
	size_t count = 0;
	while (step->sealed && step->sealed[count])
		count++;
	return count;
}

static inline bool step_is_cache(const struct step *step)
{
	return step->origin.kind == ORIGIN_CACHE;
}

/* See underlay.h. */
static inline bool step_has_underlay(const struct step *step)
{
	return step->kind == STEP_SEALED && step->lowers;
}

/* These are mounted first, so that one call can make them all read-only. */
static inline bool step_is_plain_system_share(const struct layout *layout, const struct step *step)
{
	return step_has_underlay(step) ||
	       (step->kind == STEP_SHARE && step->trusted && !step->past_host &&
		(step->outer == 0 || step_has_underlay(&layout->steps[step->outer])));
}

/* The supervisor mounts layers. Started by root, it also clones the shares that init can't reach.
 */
static inline bool step_is_mounted_for_init(const struct step *step, bool by_root)
{
	return (step->kind == STEP_SHARE || step->kind == STEP_KEPT || step->kind == STEP_DEVICE) &&
	       (step->is_layered || step->is_overlay || (by_root && !step->is_base));
}

static inline bool step_is_writable_share(const struct step *step)
{
	return step->kind == STEP_SHARE && step->writable;
}

/* The folder in the store that takes the writes of a STACK or a KEPT step; or NULL. */
static inline const char *step_own_folder(const struct step *step)
{
	if (step->kind == STEP_KEPT)
		return step->source;
	return step->kind == STEP_STACK ? step->layer : NULL;
}
