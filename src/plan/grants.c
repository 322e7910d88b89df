/* The workspace, --read and --write. */
#include "base/fd.h"
#include "plan/parts.h"
#include "policy/paths.h"
#include "rootfs/copies.h"

/* Too broad to become the workspace just because hutch was started there. */
static const char *const NO_PROJECT[] = {
	"/usr", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/local", "/usr/local/bin",
	"/var", "/var/lib", "/run",      "/home",    "/opt",       NULL,
};

const char *plan_too_broad(const struct plan *plan, const char *path)
{
	const char *what = NULL;
	if (same(path, "/"))
		what = "the whole file system";
	else if (same(path, plan->host.real_home))
		what = "your home folder";
	else if (path_within(plan->host.real_home, path))
		what = "a folder that contains your home folder";
	else if (listed(NO_PROJECT, path) || path_within(path, "/etc") ||
		 path_within(path, "/boot"))
		what = "a system folder";
	return what;
}

static int refuse_default_workspace(const struct plan *plan, const char *path, struct error *err)
{
	const char *what = plan_too_broad(plan, path);
	if (!what)
		return 0;
	return refuse(
		err,
		"the workspace would be %s, %s. Run hutch in a project folder, or pass "
		"--no-workspace. To let the command read and change all of it: --workspace %s",
		path, what, path);
}

int plan_workspace(struct plan *plan, struct error *err)
{
	const struct policy *policy = plan->policy;
	plan->directory = plan->home;
	if (policy->no_workspace)
		return 0;

	struct resolved folder;
	if (paths_resolve(&plan->pool, policy, policy->workspace ? policy->workspace : ".", &folder,
			  err) < 0)
		return error_prefix(err, "the workspace");
	if (!S_ISDIR(folder.st.st_mode) || plan_is_kernel_path(folder.path))
		return refuse(err, "%s can't be the workspace: it is not an ordinary folder",
			      folder.path);
	if (!policy->workspace && refuse_default_workspace(plan, folder.path, err) < 0)
		return err->code;

	plan->workspace = folder.path;
	plan->directory = plan->host.cwd && path_within(plan->host.cwd, folder.path)
				  ? plan->host.cwd
				  : folder.path;
	plan_add_share(plan, &folder,
		       (struct step){ .origin = FROM("workspace"),
				      .writable = true,
				      .requested = true,
				      .is_layered = policy->cow,
				      .as_owner = true });
	return 0;
}

static int check_grant(const struct resolved *source, const char *dest, const struct grant *grant,
		       struct error *err)
{
	if (S_ISSOCK(source->st.st_mode) != grant->is_socket)
		return refuse(err, "%s is %s", source->path,
			      grant->is_socket
				      ? "not a socket. To share a file or a folder: --read"
				      : "a socket. To let the command connect to it: --socket");
	if (!grant->is_socket && !S_ISDIR(source->st.st_mode) && !S_ISREG(source->st.st_mode))
		return refuse(err, "%s is not a file or a folder", source->path);

	bool reads_sys = !grant->writable && path_within(source->path, "/sys");
	if (plan_is_kernel_path(source->path) && !reads_sys)
		return refuse(err, "%s belongs to the host's kernel, and can't be shared",
			      source->path);
	if ((plan_is_kernel_path(dest) && !reads_sys) || same(dest, "/run") ||
	    path_within(dest, PLAN_GUIDE_FOLDER) || path_within(dest, PLAN_GIT_COPIES))
		return refuse(err, "the sandbox has its own %s; choose another DEST", dest);
	if (same(dest, "/") && !same(source->path, "/"))
		return refuse(err, "DEST can't be /");
	return 0;
}

static int add_grant(struct plan *plan, const struct grant *grant, struct error *err)
{
	struct resolved source;
	const char *dest = grant->dest ? path_clean(&plan->pool, grant->dest) : NULL;
	if (dest && after_prefix(dest, "/var/run/"))
		dest += strlen("/var"); /* that is a link inside */
	int status = paths_resolve(&plan->pool, plan->policy, grant->source, &source, err);
	if (status == -ENOENT && strchr(grant->source, ':'))
		return error_advise(err, "In PATH:DEST, DEST must be an absolute path");
	if (status == -ENOENT && grant->is_socket)
		return error_advise(err, "Start the program that listens there first");
	if (status == -ENOENT && grant->writable)
		return error_advise(err, "Create it first");
	if (status < 0 || check_grant(&source, dest ? dest : source.path, grant, err) < 0)
		return err->code;

	const char *below_home = dest ? path_below(dest, plan->host.home) : NULL;
	if (below_home)
		dest = path_join(&plan->pool, plan->home, below_home);
	bool is_open_to_all = grant->is_socket && (source.st.st_mode & S_IWOTH);
	plan_add_share(
		plan, &source,
		(struct step){ .path = dest,
			       .origin = FROM(grant_flag(grant)),
			       .writable = grant->writable,
			       .requested = true,
			       .is_socket = grant->is_socket,
			       .as_owner = !plan_is_kernel_path(source.path) && !is_open_to_all });
	return 0;
}

int plan_grants(struct plan *plan, struct error *err)
{
	for (size_t i = 0; i < plan->policy->grant_count; i++) {
		const struct grant *grant = &plan->policy->grants[i];
		if (add_grant(plan, grant, err) < 0)
			return error_prefix(err, "%s %s", grant_flag(grant), grant->source);
	}
	return 0;
}

/* A second way to the same files would lead past the layer. */
int plan_check_layers(struct plan *plan, struct error *err)
{
	const struct step *steps = plan->layout.steps;
	for (const struct step *step = steps; step < steps + plan->layout.count; step++) {
		for (size_t i = 0; step->requested && !step->is_layered && i < plan->layered.count;
		     i++) {
			const char *root = plan->layered.items[i];
			if (step->writable ? path_within(step->source, root) ||
						     path_within(root, step->source)
					   : same(step->path, root))
				return refuse(
					err,
					"%s %s overlaps %s, which --cow keeps in a layer. Leave out one of them",
					step->origin.label, step->source, root);
		}
	}

	if (plan->policy->cow && plan->draft->repo.top &&
	    path_holder(plan->draft->repo.common_dir, &plan->writable) &&
	    !path_holder(plan->draft->repo.common_dir, &plan->layered))
		return refuse(err,
			      "--write holds the git folder %s, which --cow must keep in a layer",
			      plan->draft->repo.common_dir);
	for (size_t i = 0; i < plan->layered.count; i++)
		if (path_holder(plan->layered.items[i], &plan->draft->hidden))
			return refuse(err, "--hide holds %s, which --cow must keep in a layer",
				      plan->layered.items[i]);
	return 0;
}

/* Only what exists can be hidden. Else the command could make the folder, and approve hosts in it.
 */
static int hide_own(struct plan *plan, const char *folder, struct error *err)
{
	struct resolved own;
	int status = resolve_path(&plan->pool, folder, &own);
	if (status == -ENOENT && plan_is_shared(plan, own.path) && make_own_folder(own.path) == 0)
		status = resolve_path(&plan->pool, folder, &own);
	if (status == 0)
		return plan_hide(plan, &own, FROM("hutch's own state"), err);
	if (path_holder(own.path, &plan->writable))
		strings_add(&plan->pool, &plan->draft->absent, own.path);
	return 0;
}

/* The copies of /etc and of the certificates hold nothing private, but later sandboxes trust them.
 */
int plan_hide_own_state(struct plan *plan, struct error *err)
{
	const char *copies = copies_folder(&plan->pool);
	for (size_t i = 0; i < plan->writable.count; i++)
		if (path_within(plan->writable.items[i], copies))
			return refuse(err,
				      "%s is hutch's own copy of /etc, which no command may write",
				      plan->writable.items[i]);
	bool is_writable = path_holder(copies, &plan->writable);
	return hide_own(plan, plan->host.state_folder, err)
		       ?: (is_writable ? hide_own(plan, copies, err) : 0);
}
