/* One broker makes the connections that go out, and another serves --publish. */
#pragma once

enum broker_kind {
	BROKER_OUTWARD,
	BROKER_INWARD,
	BROKER_KINDS
};
