/* Loads OpenSSL, which a broker that only passes TLS through never needs. */
#pragma once

#include "base/error.h"

/* Must come before any call of it, and before the broker confines itself. It may be repeated. */
int openssl_load(struct error *err);
