/* A sandbox's own certificate authority. Its keys exist only in the broker's memory. */
#pragma once

#include <openssl/x509.h>

#include "base/error.h"
#include "net/broker/authority_root.h"
#include "net/rules/host.h"

#define AUTHORITY_LEAVES_KEPT 64

struct authority {
	struct root_key root;
	struct text der;
	EVP_PKEY *key, *leaf_key; /* these three wait for the first leaf */
	X509 *certificate;
	struct leaf {
		struct host host;
		X509 *certificate;
	} * leaves;
	size_t next_leaf;
};

/* Writes the authority's certificate, as PEM. */
int authority_create(struct authority *authority, char *pem, size_t size, struct error *err);

/* A certificate for `leaf_key`, lent until the next call; or NULL. */
X509 *authority_issue(struct authority *authority, const struct host *host);
