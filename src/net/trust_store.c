#include "net/trust_store.h"

#include <ctype.h>

#include "base/base64.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/resolve.h"
#include "net/nss.h"
#include "net/pem.h"
#include "net/redirect.h"

#define HASH_DIGITS 8

static const char *const SYSTEM_BUNDLES[] = {
	TRUST_SYSTEM_BUNDLE,
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
	"/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/ssl/ca-bundle.pem",
	"/etc/ssl/cert.pem",
};

const char *trust_store_system_bundle(struct pool *pool)
{
	struct resolved file;
	for (size_t i = 0; i < COUNT_OF(SYSTEM_BUNDLES); i++)
		if (resolve_path(pool, SYSTEM_BUNDLES[i], &file) == 0)
			return file.path;
	return NULL;
}

int trust_store_read_file(struct pool *pool, const char *path, struct strings *certificates,
			  struct error *err)
{
	AUTO_TEXT struct text text = { 0 };
	int status = read_exact(AT_FDCWD, path, PEM_FILE_BYTES_MAX, &text);
	if (status < 0)
		return fail(err, status, "read %s", path);
	return pem_read(pool, text_string(&text), certificates) > 0
		       ? 0
		       : refuse(err, "%s holds no certificate in PEM form", path);
}

/* As for OpenSSL, only the files that are named by a hash count. */
void trust_store_read_folder(struct pool *pool, const char *path, struct strings *certificates)
{
	struct resolved file;
	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, path);
	for (const char *name; (name = dir_next(&dir));)
		if (strspn(name, "0123456789abcdef") == HASH_DIGITS && name[HASH_DIGITS] == '.' &&
		    isdigit((unsigned char)name[HASH_DIGITS + 1]) &&
		    resolve_from(pool, path, name, &file) == 0)
			trust_store_read_file(pool, file.path, certificates, &(struct error){ 0 });
}

void trust_store_read_system(struct pool *pool, struct strings *certificates)
{
	const char *bundle = trust_store_system_bundle(pool);
	if (bundle && trust_store_read_file(pool, bundle, certificates, &(struct error){ 0 }) == 0)
		return;
	struct resolved folder;
	if (resolve_path(pool, TRUST_SYSTEM_FOLDER, &folder) == 0)
		trust_store_read_folder(pool, folder.path, certificates);
}

void trust_store_configure(struct pool *pool, const struct strings *certificates,
			   struct broker_config *config)
{
	struct strings *trusted = &config->lists[BROKER_TRUST];
	*trusted = (struct strings){ 0 };
	strings_add(pool, trusted, "");
	for (size_t i = 0; i < certificates->count; i++)
		strings_add(pool, trusted, certificates->items[i]);
}

static void write_nss_database(const char *base64, struct text *database)
{
	AUTO_TEXT struct text certificate = { 0 };
	if (base64_decode(base64, strlen(base64), &certificate))
		nss_write_database(cursor_over(text_string(&certificate), certificate.size),
				   database);
}

struct output {
	trust_store_writer *write;
	void *context;
	struct text *content;
};

static int flush(const struct output *output, const char *path, struct error *err)
{
	struct text *content = output->content;
	int status = content->failed ? -ENOMEM : output->write(output->context, path, content);
	content->size = 0;
	text_put(content, "");
	return status < 0 ? fail(err, status, "write %s in the sandbox", path) : 0;
}

int trust_store_write(struct pool *pool, struct strings *certificates, size_t system_count,
		      const char *authority, trust_store_writer *write, void *context,
		      struct error *err)
{
	if (authority[0] && pem_read(pool, authority, certificates) == 0)
		return refuse(err, "there is no room for more than %d trusted certificates",
			      PEM_CERTIFICATES_MAX);
	if (pool_check(pool, err) < 0)
		return err->code;

	/* One buffer serves them all, since most of the cost is in touching new pages. */
	AUTO_TEXT struct text content = { 0 };
	const struct output output = { write, context, &content };
	pem_write(certificates, 0, &content);
	if (flush(&output, REDIRECT_BUNDLE_PATH, err) < 0)
		return err->code;
	pem_write(certificates, system_count, &content);
	if (flush(&output, TRUST_EXTRAS_PATH, err) < 0)
		return err->code;
	pem_write_keystore(certificates, &content);
	if (flush(&output, TRUST_KEYSTORE_PATH, err) < 0)
		return err->code;
	if (authority[0])
		write_nss_database(certificates->items[certificates->count - 1], &content);
	return flush(&output, TRUST_NSS_PATH, err);
}
