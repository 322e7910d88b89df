#include "fuzz.h"
#include "store/approvals.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct error err = { 0 };
	json_t *projects = approvals_parse((const char *)data, size, &err), *hosts;
	REQUIRE(!projects == (err.text[0] != '\0'));
	const char *project;
	json_object_foreach (projects, project, hosts)
		for (size_t i = 0; i < json_array_size(hosts); i++)
			REQUIRE(!strpbrk(json_string_value(json_array_get(hosts, i)), "*/ "));
	json_decref(projects);
	return 0;
}
