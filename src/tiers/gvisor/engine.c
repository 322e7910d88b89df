/* Starts runsc on the view, with the guest's agent as its container. */
#include <jansson.h>
#include <unistd.h>

#include "base/fd.h"
#include "init/engine.h"
#include "tiers/guest/engine/engine.h"

#define BUNDLE "/tmp"
#define NO_DIRECTFS "--directfs=false"

/* runsc caches its root, and not what is mounted on it. */
static json_t *describe_mounts(struct engine *engine, bool *has_live_root)
{
	const struct strings *guest_mounts = &engine->config.lists[GUEST_MOUNTS];
	json_t *mounts = json_array();
	for (size_t i = 0; i < guest_mounts->count; i++) {
		const char *path = guest_mounts->items[i] + 1;
		*has_live_root |= same(path, "/");
		if (guest_mounts->items[i][0] != GUEST_MOUNT_LIVE || same(path, "/") ||
		    json_array_append_new(
			    mounts,
			    json_pack("{ss ss ss s[s]}", "type", "bind", "destination", path,
				      "source", pool_printf(&engine->pool, ENGINE_VIEW "%s", path),
				      "options", "rbind")) == 0)
			continue;
		json_decref(mounts);
		return NULL;
	}
	return mounts;
}

static int write_bundle(struct engine *engine, bool *has_live_root, struct error *err)
{
	json_t *rights = json_pack("[ssss]", "CAP_SYS_ADMIN", "CAP_KILL", "CAP_NET_BIND_SERVICE",
				   "CAP_SYS_RESOURCE");

	/* clang-format off */
	json_t *config = json_pack("{ss ss s{ss} so s{s{si si} ss s[ss] s{sO sO so}} s{s[{ss} {ss}]}}",
		"ociVersion", "1.0.0",
		"hostname", SPEC_HOSTNAME,
		"root", "path", ENGINE_VIEW,
		"mounts", describe_mounts(engine, has_live_root),
		"process",
			"user", "uid", 0, "gid", 0,
			"cwd", "/",
			"args", GUEST_PATH, "gvisor",
			"capabilities", "bounding", rights, "permitted", rights, "effective", rights,
		"linux", "namespaces", "type", "pid", "type", "mount");
	/* clang-format on */
	if (!config)
		return refuse(err, "gVisor can't be given a folder whose path is not UTF-8");
	int status = json_dump_file(config, BUNDLE "/config.json", JSON_COMPACT);
	json_decref(config);
	return status < 0 ? fail(err, -errno, "write gVisor's configuration") : 0;
}

/* The mounts that we stand on are locked for that namespace, and the network is not its own. */
static int confine(const void *unused, struct error *err)
{
	(void)unused;
	return child_enter_namespace(0, 0, err);
}

/*
 * With directfs, the default since 2023, the command can move and remove covered files. The flag is
 * left out only if runsc says that it has none such.
 */
static int turn_off_directfs(struct engine *engine, struct child *runsc, struct error *err)
{
	char answer[CHILDREN_LOG_BYTES];
	struct child trial = { "runsc" };
	strings_add(&engine->pool, &trial.words, engine->config.paths[GUEST_ENGINE]);
	child_add_words(&engine->pool, &trial, NO_DIRECTFS " --version");
	if (pool_check(&engine->pool, err) < 0 ||
	    children_ask(&engine->children, &trial, answer, err) < 0)
		return err->code;
	if (!strstr(answer, "flag provided but not defined: -directfs"))
		strings_add(&engine->pool, &runsc->words, NO_DIRECTFS);
	return 0;
}

static int start(struct engine *engine, const struct engine_config_message *files,
		 struct error *err)
{
	(void)files;
	bool has_live_root = false;
	int down[2], up[2];
	if (write_bundle(engine, &has_live_root, err) < 0)
		return err->code;
	if (pipe2(down, O_CLOEXEC | O_NONBLOCK) < 0 || pipe2(up, O_CLOEXEC | O_NONBLOCK) < 0)
		return fail(err, -errno, "make a pipe to gVisor");
	engine->freezer.spares_tracees = true;
	engine->link.out_fd = down[1];
	engine->link.in_fd = up[0];
	AUTO_CLOSE int input_fd = down[0], output_fd = up[1];
	struct child child = { "runsc", .confine = confine, .input_fd = input_fd,
			       .output_fd = output_fd };
	strings_add(&engine->pool, &child.words, engine->config.paths[GUEST_ENGINE]);
	if (turn_off_directfs(engine, &child, err) < 0)
		return err->code;
	child_add_words(&engine->pool, &child,
			"--root=" BUNDLE
			"/state %s --ignore-cgroups --overlay2=none --file-access=%s "
			"run --bundle=" BUNDLE " sandbox",
			engine->config.numbers[GUEST_HAS_NETWORK] ? "--network=host"
								  : "--network=none --rootless",
			has_live_root ? "shared" : "exclusive");
	return pool_check(&engine->pool, err) ?: children_start(&engine->children, &child, err);
}

int main(void)
{
	engine_main(start, NULL);
}
