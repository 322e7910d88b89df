#include "unit.h"

#include "supervisor/diagnose.h"

static struct error advise(int code, const struct host_facts *facts)
{
	struct error err;
	fail_namespace(&err, code, "create the sandbox's namespaces");
	diagnose(facts, &err);
	return err;
}

#define assert_advises(code, part, ...)                                                            \
	do {                                                                                       \
		struct error err = advise(code, &(struct host_facts){ __VA_ARGS__ });              \
		assert_mentions(err.text, part);                                                   \
	} while (0)

TEST(each_host_gets_its_own_fix)
{
	assert_advises(-EACCES, "sudo make install", .apparmor_restricts = true,
		       .program = "/opt/hutch");
	assert_advises(-EACCES, "hutch: sudo install -m644 /usr/share/hutch/hutch.apparmor",
		       .apparmor_restricts = true, .program = "/usr/bin/hutch");
	assert_advises(-EPERM, "seccomp=unconfined", .in_container = true,
		       .apparmor_restricts = true);
	assert_advises(-EPERM, "--user", .in_container = true, .is_root = true);
	assert_advises(-EPERM, "unprivileged_userns_clone=1", .clone_switched_off = true);
	assert_advises(-ENOSPC, "max_user_namespaces", .no_namespaces_allowed = true);
	assert_advises(-EINVAL, "wsl --set-version", .is_wsl1 = true, .kernel_too_old = true);
	assert_advises(-ENOSYS, "5.14", .kernel_too_old = true);
	assert_advises(-EPERM, "hutch doctor", 0);
	assert_advises(-EACCES, "A security module", 0);
}

TEST(forbidden_namespaces_bring_an_offer_of_the_weaker_tier)
{
	const char *offer = "Or use --isolation landlock, which needs no namespace but is weaker";
	assert_advises(-EACCES, offer, .apparmor_restricts = true, .has_weaker_tier = true);
	assert_advises(-EPERM, offer, .in_container = true, .has_weaker_tier = true);
	assert_advises(-ENOSPC, offer, .no_namespaces_allowed = true, .has_weaker_tier = true);
	assert_advises(-EPERM, "Linux 6.12 or later, you could use", .in_container = true);
	struct error err = advise(-EPERM, &(struct host_facts){ .in_hutch = true });
	assert_null(strstr(err.text, "landlock"));
}

TEST(other_errors_get_no_guess)
{
	struct error err = advise(-ENOMEM, &(struct host_facts){ .in_container = true });
	assert_null(strstr(err.text, ". "));
	assert_int_equal(err.kind, ERROR_FAILED);

	fail(&err, -ENOSPC, "write namespace.txt");
	diagnose(&(struct host_facts){ 0 }, &err);
	assert_null(strstr(err.text, ". "));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_host_gets_its_own_fix),
		cmocka_unit_test(forbidden_namespaces_bring_an_offer_of_the_weaker_tier),
		cmocka_unit_test(other_errors_get_no_guess),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
