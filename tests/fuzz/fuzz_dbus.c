#include "fuzz.h"
#include "supervisor/limits/dbus.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor received = cursor_over(data, size);
	for (enum dbus_event event = DBUS_OTHER; event != DBUS_INCOMPLETE;) {
		size_t left = received.left;
		event = dbus_take(&received, "hutch-1.scope");
		REQUIRE(event == DBUS_INCOMPLETE ? received.left == left : received.left < left);
	}
	return 0;
}
