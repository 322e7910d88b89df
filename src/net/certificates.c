/*
 * The certificates that hosts are checked against, by the broker and inside. They are the
 * launcher's, found as OpenSSL finds them. Inside, the sandbox's own authority joins them.
 */
#include <ctype.h>
#include <stdlib.h>

#include "base/base64.h"
#include "base/dir.h"
#include "net/nss.h"
#include "net/pem.h"
#include "net/plan.h"
#include "net/redirect.h"
#include "net/rules/proxy.h"
#include "policy/paths.h"

/* Node keeps its own authorities, and is slow to read many more. */
#define EXTRAS_PATH PLAN_GUIDE_FOLDER "/ca-extra.pem"
#define KEYSTORE_PATH PLAN_GUIDE_FOLDER "/ca-bundle.jks"
#define NSS_FOLDER PLAN_GUIDE_FOLDER "/nssdb"
#define NSS_DATABASE_PATH NSS_FOLDER "/cert9.db"
#define SYSTEM_FOLDER "/etc/ssl/certs"
#define HASH_DIGITS 8

static const char *const SYSTEM_BUNDLES[] = {
	"/etc/ssl/certs/ca-certificates.crt",
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
	"/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/ssl/ca-bundle.pem",
	"/etc/ssl/cert.pem",
};

static const char *const BUNDLE_VARIABLES[] = {
	"SSL_CERT_FILE",      "CURL_CA_BUNDLE",
	"REQUESTS_CA_BUNDLE", "PIP_CERT",
	"GIT_SSL_CAINFO",     "CARGO_HTTP_CAINFO",
	"AWS_CA_BUNDLE",      "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
	"DENO_CERT",          "NIX_SSL_CERT_FILE",
	"CONDA_SSL_VERIFY",   "MAMBA_SSL_VERIFY",
};

static const char *find_system_bundle(struct pool *pool)
{
	struct resolved file;
	for (size_t i = 0; i < COUNT_OF(SYSTEM_BUNDLES); i++)
		if (resolve_path(pool, SYSTEM_BUNDLES[i], &file) == 0)
			return file.path;
	return NULL;
}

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

static int add_file(struct plan *plan, const char *path, struct error *err)
{
	AUTO_TEXT struct text text = { 0 };
	int status = read_exact(AT_FDCWD, path, PEM_FILE_BYTES_MAX, &text);
	if (status < 0)
		return fail(err, status, "read %s", path);
	return pem_read(&plan->pool, text_string(&text), &plan->draft->trust.certificates) > 0
		       ? 0
		       : refuse(err, "%s holds no certificate in PEM form", path);
}

/* As for OpenSSL, only the files that are named by a hash count. */
static int add_folder(struct plan *plan, const char *typed, struct error *err)
{
	struct resolved folder, file;
	int status = paths_resolve(&plan->pool, plan->policy, typed, &folder, err);
	if (status < 0)
		return status == -ENOENT ? 0 : status;
	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, folder.path);
	for (const char *name; (name = dir_next(&dir));)
		if (strspn(name, "0123456789abcdef") == HASH_DIGITS && name[HASH_DIGITS] == '.' &&
		    isdigit((unsigned char)name[HASH_DIGITS + 1]) &&
		    resolve_from(&plan->pool, folder.path, name, &file) == 0)
			add_file(plan, file.path, err);
	return 0;
}

static int add_custom(struct plan *plan, const char *file, const char *folders, struct error *err)
{
	struct resolved place;
	if (file && (paths_resolve(&plan->pool, plan->policy, file, &place, err) < 0 ||
		     add_file(plan, place.path, err) < 0))
		return error_prefix(err, "SSL_CERT_FILE");
	char *rest = folders ? (char *)pool_string(&plan->pool, folders) : NULL;
	for (const char *folder; (folder = strsep(&rest, ":"));)
		if (folder[0] && add_folder(plan, folder, err) < 0)
			return error_prefix(err, "SSL_CERT_DIR");
	return 0;
}

static void announce(struct plan *plan, const char *system)
{
	plan_add_file(plan, REDIRECT_BUNDLE_PATH, "", FROM_SYSTEM);
	plan_add_file(plan, EXTRAS_PATH, "", FROM_SYSTEM);
	plan_add_file(plan, KEYSTORE_PATH, "", FROM_SYSTEM);
	for (size_t i = 0; i < COUNT_OF(BUNDLE_VARIABLES); i++)
		plan_set_variable(plan, BUNDLE_VARIABLES[i], REDIRECT_BUNDLE_PATH);
	plan_set_variable(plan, "NODE_EXTRA_CA_CERTS", EXTRAS_PATH);
	plan_set_variable(plan, PLAN_JAVA_OPTIONS, "-Djavax.net.ssl.trustStore=" KEYSTORE_PATH);

	/* For programs that are started with an emptied environment. */
	if (plan_has_rootfs(plan))
		plan_add(plan,
			 (struct step){ STEP_LINK, SYSTEM_BUNDLES[0], .text = REDIRECT_BUNDLE_PATH,
					.origin = FROM_SYSTEM });
	else if (system)
		plan_add_guard(plan, (struct guard){ STEP_REDIRECT, system, FROM("certificates"),
						     REDIRECT_BUNDLE_PATH });
}

/* NSS opens our database beside the one in the home folder, which stays the command's own. */
static void announce_to_chromium(struct plan *plan)
{
	plan_add_file(plan, NSS_DATABASE_PATH, "", FROM_SYSTEM);
	plan_add_file(plan, path_join(&plan->pool, plan->host.real_home, ".pki/nssdb/pkcs11.txt"),
		      "library=libsoftokn3.so\n"
		      "name=hutch\n"
		      "parameters=configdir='sql:" NSS_FOLDER "' tokenDescription='hutch' "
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

int plan_trust(struct plan *plan, struct error *err)
{
	struct pool *pool = &plan->pool;
	const char *system = find_system_bundle(pool);
	const char *file = find_custom(pool, "SSL_CERT_FILE", system);
	const char *folders = find_custom(pool, "SSL_CERT_DIR", SYSTEM_FOLDER);
	bool reads_tls = plan_may_read_tls(plan);
	bool has_https_proxy =
		is_https_proxy(plan, BROKER_HTTP_PROXY) || is_https_proxy(plan, BROKER_HTTPS_PROXY);
	if (!reads_tls && !has_https_proxy && !file && !folders)
		return 0;

	if (!(file && folders) && (!system || add_file(plan, system, err) < 0))
		add_folder(plan, SYSTEM_FOLDER, err);
	plan->draft->trust.system_count = plan->draft->trust.certificates.count;
	if (add_custom(plan, file, folders, err) < 0) {
		if (has_https_proxy || network_reads_tls(&plan->policy->network))
			return err->code;
		plan_notice(plan, "%s, so the command has only the system's certificates",
			    err->text);
		if (!reads_tls)
			return 0;
	}
	if (plan->draft->trust.certificates.count == 0)
		plan_notice(
			plan,
			"this host has no trusted certificates, so no other can be verified. Install ca-certificates, or set SSL_CERT_FILE");
	if ((plan->draft->trust.is_shown = reads_tls || file || folders))
		announce(plan, system);
	if (reads_tls)
		announce_to_chromium(plan);

	AUTO_TEXT struct text text = { 0 };
	pem_write(&plan->draft->trust.certificates, 0, &text);
	if (reads_tls || has_https_proxy)
		plan_configure_broker(plan, BROKER_TRUST, pool_text(pool, &text));
	return 0;
}

static void write_nss_database(struct plan *plan, const char *base64)
{
	AUTO_TEXT struct text certificate = { 0 }, database = { 0 };
	if (base64_decode(base64, strlen(base64), &certificate) &&
	    nss_write_database(cursor_over(text_string(&certificate), certificate.size), &database))
		plan_set_file(plan, NSS_DATABASE_PATH, &database);
}

int plan_add_authority(struct plan *plan, const char *pem, struct error *err)
{
	if (!plan->draft->trust.is_shown)
		return 0;
	struct strings *certificates = &plan->draft->trust.certificates;
	if (pem[0] && pem_read(&plan->pool, pem, certificates) == 0)
		return refuse(err, "there is no room for more than %d trusted certificates",
			      PEM_CERTIFICATES_MAX);
	if (pem[0])
		write_nss_database(plan, certificates->items[certificates->count - 1]);

	AUTO_TEXT struct text bundle = { 0 }, extras = { 0 }, keystore = { 0 };
	pem_write(certificates, 0, &bundle);
	pem_write(certificates, plan->draft->trust.system_count, &extras);
	pem_write_keystore(certificates, &keystore);
	plan_set_file(plan, REDIRECT_BUNDLE_PATH, &bundle);
	plan_set_file(plan, EXTRAS_PATH, &extras);
	plan_set_file(plan, KEYSTORE_PATH, &keystore);
	return pool_check(&plan->pool, err);
}
