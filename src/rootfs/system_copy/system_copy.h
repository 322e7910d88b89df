/* The private copy of the host's system folders, which --sudo lays its root over. */
#pragma once

#include "plan/core/plan.h"

#define SYSTEM_COPY_FOLDER "systems" /* in the state folder; each folder in it is a lower */

enum system_copy_kind {
	SYSTEM_COPY_WHOLE,
	SYSTEM_COPY_BARE, /* its /usr is empty */

	/*
	 * Only the folders of /usr, to lie over the host's. A folder has the owner that its topmost
	 * layer gives, so the sandbox's root can add, remove and replace what is in it. Whiteouts
	 * and opaque folders hide all that a whole copy would leave out.
	 */
	SYSTEM_COPY_OUTLINE,
};

/*
 * Gives a copy that is as new as the host's packages, with the owners that plan->ids gives. With
 * `may_make`, it is made if need be; without, that gives -ENOENT.
 */
int plan_find_system_copy(struct plan *plan, bool may_make, enum system_copy_kind kind,
			  const char **folder, struct error *err);
