#include "net/rules/forge.h"

#include <fnmatch.h>

#include "net/rules/rule.h"

/* Matching backtracks. */
#define MATCHED_BYTES_MAX 400

#define NUMBER "+([0-9])"
#define OBJECT "+([0-9a-f/])" /* its id, and perhaps its size */
#define NAME "+([-._a-zA-Z0-9])"

/* GitHub's, GitHub Enterprise's, and Gitea's and Forgejo's. */
#define REPOSITORY "?(/api/v[13])/repos/" NAME "/" NAME

/* A comment on a merge request of GitLab's can merge it, and so can a new pull request of Azure's.
 */
static const char *const HARMLESS_ROUTES[] = {
	"POST " REPOSITORY "/@(pulls|issues)",
	"PATCH " REPOSITORY "/@(pulls|issues)?(/comments)/" NUMBER,
	"POST " REPOSITORY "/issues/" NUMBER "/@(comments|labels|assignees)",
	"POST " REPOSITORY "/pulls/" NUMBER "/@(comments|reviews|requested_reviewers)",
	"POST " REPOSITORY "/pulls/" NUMBER "/comments/" NUMBER "/replies",
	"POST /api/v4/projects/+([-._%a-zA-Z0-9])/@(merge_requests|issues)",
	"POST /2.0/repositories/" NAME "/" NAME "/pullrequests?(/" NUMBER "/comments)",
};

static const char *const HARMLESS_MUTATIONS[] = {
	"addComment",
	"addLabelsToLabelable",
	"addPullRequestReview",
	"addPullRequestReviewThreadReply",
	"closeIssue",
	"closePullRequest",
	"convertPullRequestToDraft",
	"createIssue",
	"createPullRequest",
	"markPullRequestReadyForReview",
	"removeLabelsFromLabelable",
	"reopenIssue",
	"reopenPullRequest",
	"replaceActorsForAssignable",
	"requestReviews",
	"requestReviewsByLogin",
	"resolveReviewThread",
	"updateIssue",
	"updateIssueComment",
	"updatePullRequest",
	NULL,
};

/* Others merge the branch, or make the repository public. */
static const char *const HARMLESS_PUSH_OPTIONS[] = {
	"ci.skip",
	"merge_request.create",
	"merge_request.draft",
	"merge_request.label=*",
	"merge_request.target=*",
	"merge_request.title=*",
};

/* What follows a repository's path. */
static const struct git_route {
	const char *methods, *start, *rest;
	enum forge_action action;
	const char *content_type;
} GIT_ROUTES[] = {
	{ "GET", "/info/refs", "\\?service=git-receive-pack", FORGE_PUSH_HELP },
	{ "POST", "/git-upload-pack", "", FORGE_FETCH, "application/x-git-upload-pack-request" },
	{ "POST", "/git-receive-pack", "", FORGE_PUSH, "application/x-git-receive-pack-request" },
	{ "POST", "/info/lfs/", "objects/batch", FORGE_LFS_BATCH, "application/vnd.git-lfs+json" },
	{ "POST", "/info/lfs/", "@(locks|?(locks/)verify|locks/" NAME "/unlock)", FORGE_PUSH_HELP },
	{ "PUT", "/info/lfs/objects/", OBJECT, FORGE_PUSH_HELP },
	{ "PUT", "/gitlab-lfs/objects/", OBJECT, FORGE_PUSH_HELP },
};

/* The patterns are those of the shell's extglob. */
static bool matches(const char *pattern, const char *text)
{
	return strlen(text) <= MATCHED_BYTES_MAX && fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

/* There, a path may end in the name of a file to commit, which could be git-upload-pack. */
static bool may_be_api(struct pool *pool, const char *host, const char *target)
{
	struct urlpath path;
	return after_prefix(host, "api.") ||
	       !urlpath_read(pool, target, strcspn(target, "?"), &path) ||
	       fnmatch("*/api/v[0-9]/*", path.loose, FNM_CASEFOLD) == 0 ||
	       strcasestr(path.loose, "/rest/api/") || strcasestr(path.loose, "/_apis/");
}

static struct forge_request classify_git(struct pool *pool, const char *method, const char *target)
{
	for (const struct git_route *at = GIT_ROUTES; at < GIT_ROUTES + COUNT_OF(GIT_ROUTES);
	     at++) {
		const char *end =
			memmem(target, strcspn(target, "?"), at->start, strlen(at->start));
		if (end && matches(at->methods, method) &&
		    matches(at->rest, end + strlen(at->start)))
			return (struct forge_request){
				at->action,
				pool_copy(pool, target, (size_t)(end - target)),
				at->content_type,
			};
	}
	return (struct forge_request){ FORGE_UNKNOWN };
}

struct forge_request forge_classify(struct pool *pool, const char *host, const char *method,
				    const char *target)
{
	struct forge_request request = classify_git(pool, method, target);
	if (request.action != FORGE_UNKNOWN && !may_be_api(pool, host, target))
		return request;
	if (method_only_reads(method))
		return (struct forge_request){ FORGE_HARMLESS };

	const char *route = pool_printf(pool, "%s %s", method, target);
	if (same(route, "POST /graphql") || same(route, "POST /api/graphql"))
		return (struct forge_request){ FORGE_GRAPHQL, .content_type = "application/json" };
	for (size_t i = 0; i < COUNT_OF(HARMLESS_ROUTES); i++)
		if (matches(HARMLESS_ROUTES[i], route))
			return (struct forge_request){ FORGE_HARMLESS };
	return (struct forge_request){ FORGE_UNKNOWN };
}

bool forge_mutation_is_harmless(const char *name)
{
	return listed(HARMLESS_MUTATIONS, name);
}

bool forge_push_option_is_harmless(const char *option)
{
	for (size_t i = 0; i < COUNT_OF(HARMLESS_PUSH_OPTIONS); i++)
		if (matches(HARMLESS_PUSH_OPTIONS[i], option))
			return true;
	return false;
}
