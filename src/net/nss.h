/* A certificate database of NSS, in which Chromium looks for authorities beside its own. */
#pragma once

#include "base/cursor.h"
#include "base/text.h"

#define NSS_CERTIFICATE_BYTES_MAX 768 /* so that its rows fit in one page */

/* Writes a cert9.db that trusts this one DER certificate for servers. False if it is malformed. */
bool nss_write_database(struct cursor certificate, struct text *out);
