/*
 * The certificates that hosts are checked against, by the broker and inside. They are the
 * launcher's, found as OpenSSL finds them. Inside, the sandbox's own authority joins them.
 */
#include <stdlib.h>

#include "net/plan.h"
#include "net/redirect.h"
#include "net/rules/proxy.h"
#include "net/trust_copy.h"
#include "net/trust_store.h"
#include "policy/paths.h"

static const char *const BUNDLE_VARIABLES[] = {
	"SSL_CERT_FILE",      "CURL_CA_BUNDLE",
	"REQUESTS_CA_BUNDLE", "PIP_CERT",
	"GIT_SSL_CAINFO",     "CARGO_HTTP_CAINFO",
	"AWS_CA_BUNDLE",      "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
	"DENO_CERT",          "NIX_SSL_CERT_FILE",
	"CONDA_SSL_VERIFY",   "MAMBA_SSL_VERIFY",
};

/* NULL unless the variable names something else than the system's own. */
static const char *find_custom(struct pool *pool, const char *variable, const char *system)
{
	const char *value = getenv(variable);
	struct resolved place;
	if (!value || !value[0] ||
	    (system && value[0] == '/' && resolve_path(pool, value, &place) == 0 &&
	     same(place.path, system)))
		return NULL;
	return value;
}

static int add_custom(struct plan *plan, const char *file, const char *folders, struct error *err)
{
	struct pool *pool = &plan->pool;
	struct strings *certificates = &plan->draft->trust.certificates;
	struct resolved place;
	if (file && (paths_resolve(pool, plan->policy, file, &place, err) < 0 ||
		     trust_store_read_file(pool, place.path, certificates, err) < 0))
		return error_prefix(err, "SSL_CERT_FILE");
	char *rest = folders ? (char *)pool_string(pool, folders) : NULL;
	for (const char *folder; (folder = strsep(&rest, ":"));) {
		int status = folder[0] ? paths_resolve(pool, plan->policy, folder, &place, err)
				       : -ENOENT;
		if (status == 0)
			trust_store_read_folder(pool, place.path, certificates);
		else if (status != -ENOENT)
			return error_prefix(err, "SSL_CERT_DIR");
	}
	return 0;
}

static void point_to_files(struct plan *plan, const char *system)
{
	for (size_t i = 0; i < COUNT_OF(BUNDLE_VARIABLES); i++)
		plan_set_variable(plan, BUNDLE_VARIABLES[i], REDIRECT_BUNDLE_PATH);
	plan_set_variable(plan, "NODE_EXTRA_CA_CERTS", TRUST_EXTRAS_PATH);
	plan_set_variable(plan, PLAN_JAVA_OPTIONS,
			  "-Djavax.net.ssl.trustStore=" TRUST_KEYSTORE_PATH);

	/* For programs that are started with an emptied environment. */
	if (plan_has_rootfs(plan))
		plan_add(plan,
			 (struct step){ STEP_LINK, TRUST_SYSTEM_BUNDLE,
					.text = REDIRECT_BUNDLE_PATH, .origin = FROM_SYSTEM });
	else if (system)
		plan_add_guard(plan, (struct guard){ STEP_REDIRECT, system, FROM("certificates"),
						     REDIRECT_BUNDLE_PATH });
}

static void announce(struct plan *plan, const char *system)
{
	plan_add_file(plan, REDIRECT_BUNDLE_PATH, "", FROM_SYSTEM);
	plan_add_file(plan, TRUST_EXTRAS_PATH, "", FROM_SYSTEM);
	plan_add_file(plan, TRUST_KEYSTORE_PATH, "", FROM_SYSTEM);
	point_to_files(plan, system);
}

static bool share_copy(struct plan *plan, const char *system, const char *file)
{
	struct resolved own;
	if (!system || !plan->draft->is_launch ||
	    paths_resolve(&plan->pool, plan->policy, file, &own, &(struct error){ 0 }) < 0 ||
	    !plan_trust_copy(plan, system, own.path))
		return false;
	point_to_files(plan, system);
	return true;
}

/* NSS opens our database beside the one in the home folder, which stays the command's own. */
static void announce_to_chromium(struct plan *plan)
{
	plan_add_file(plan, TRUST_NSS_PATH, "", FROM_SYSTEM);
	plan_add_file(plan, path_join(&plan->pool, plan->home, ".pki/nssdb/pkcs11.txt"),
		      "library=libsoftokn3.so\n"
		      "name=hutch\n"
		      "parameters=configdir='sql:" TRUST_NSS_FOLDER "' tokenDescription='hutch' "
		      "flags=readOnly,noKeyDB\n\n",
		      FROM("certificates"));
}

static bool is_https_proxy(struct plan *plan, enum broker_setting setting)
{
	const char *url = broker_config_first(&plan->broker, setting);
	struct proxy proxy;
	return url && proxy_parse(&plan->pool, url, &proxy, &(struct error){ 0 }) == 0 &&
	       proxy.kind == PROXY_HTTPS;
}

/* Most such sandboxes never get a rule, and a broker would be most of an idle one's memory. A
 * guest may not see a file change. */
bool plan_defers_broker(struct plan *plan)
{
	return plan->lasting.folder && !network_reaches_out(&plan->policy->network) &&
	       !TIERS[plan->policy->tier].has_guest &&
	       !find_custom(&plan->pool, "SSL_CERT_FILE", trust_store_system_bundle(&plan->pool)) &&
	       !find_custom(&plan->pool, "SSL_CERT_DIR", TRUST_SYSTEM_FOLDER);
}

int plan_trust(struct plan *plan, struct error *err)
{
	struct pool *pool = &plan->pool;
	struct strings *certificates = &plan->draft->trust.certificates;
	const char *system = trust_store_system_bundle(pool);
	if (plan_defers_broker(plan)) {
		announce(plan, system);
		announce_to_chromium(plan);
		return 0;
	}

	const char *file = find_custom(pool, "SSL_CERT_FILE", system);
	const char *folders = find_custom(pool, "SSL_CERT_DIR", TRUST_SYSTEM_FOLDER);
	bool reads_tls = plan_may_read_tls(plan);
	bool has_https_proxy =
		is_https_proxy(plan, BROKER_HTTP_PROXY) || is_https_proxy(plan, BROKER_HTTPS_PROXY);
	if (!reads_tls && !has_https_proxy && !folders && (!file || share_copy(plan, system, file)))
		return 0;

	if (!(file && folders))
		trust_store_read_system(pool, certificates);
	plan->draft->trust.system_count = certificates->count;
	if (add_custom(plan, file, folders, err) < 0) {
		if (has_https_proxy || network_reads_tls(&plan->policy->network))
			return err->code;
		plan_notice(plan, "%s, so the command has only the system's certificates",
			    err->text);
		if (!reads_tls)
			return 0;
	}
	if (certificates->count == 0)
		plan_notice(
			plan,
			"this host has no trusted certificates, so no other can be verified. Install ca-certificates, or set SSL_CERT_FILE");
	if ((plan->draft->trust.is_shown = reads_tls || file || folders))
		announce(plan, system);
	if (reads_tls)
		announce_to_chromium(plan);
	if (reads_tls || has_https_proxy)
		trust_store_configure(pool, certificates, &plan->broker);
	return 0;
}

static int set_file(void *plan, const char *path, const struct text *content)
{
	plan_set_file(plan, path, content);
	return 0;
}

int plan_add_authority(struct plan *plan, const char *pem, struct error *err)
{
	if (!plan->draft->trust.is_shown)
		return 0;
	return trust_store_write(&plan->pool, &plan->draft->trust.certificates,
				 plan->draft->trust.system_count, pem, set_file, plan, err)
		       ?: pool_check(&plan->pool, err);
}
