/* What a TLS ClientHello asks for. It may be split over any number of records. */
#pragma once

#include "net/rules/host.h"

#define HELLO_BYTES_MAX (32 * KIB) /* with the records' headers */

struct hello {
	bool has_name;
	struct host name;
	bool has_protocols; /* it has ALPN */
	bool offers_http1, offers_http2;
};

enum hello_status {
	HELLO_INCOMPLETE,
	HELLO_MALFORMED,
	HELLO_READ,
};

enum hello_status hello_read(const void *bytes, size_t size, struct hello *hello);
