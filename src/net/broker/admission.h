/* What becomes of a new connection. The broker acts on this, and `hutch explain` shows it. No I/O.
 */
#pragma once

#include "net/broker/refusal.h"

enum admission_kind {
	ADMISSION_BY_RULE,
	ADMISSION_APPROVED, /* by an earlier answer */
	ADMISSION_ASK,
	ADMISSION_REFUSED,
};

struct admission {
	enum admission_kind kind;
	struct refusal refusal; /* if it is refused */
	char flag[512];         /* what would allow it, ready for a shell; or empty */
};

/* `decision` is that of decide_connection(), and `approved` holds names of hosts. */
struct admission admission_decide(const struct network_policy *network,
				  const struct strings *approved, const struct target *target,
				  struct decision decision);
