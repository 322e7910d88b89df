/* The Nomad job that stands for one of ours. Anyone who may list the cluster's jobs can read it. */
#include "front/batch/nomad_api.h"
#include "front/batch/task.h"
#include "front/batch/task_spec.h"

#define RETRIES 3
#define SECOND_NS ((json_int_t)1000000000)
#define RETRY_DELAY_NS (5 * SECOND_NS) /* the least that Nomad allows */
#define RETRY_WINDOW_NS (SECOND_NS * 3600 * 24 * 30)

/* What is reserved for hutch beside a job, and for a job that sets no limit. */
#define OWN_MIB 64
#define DEFAULT_MHZ 250

/* A service's PATH may lack the usual place of an installed hutch. */
#define SCRIPT "PATH=$PATH:/usr/local/bin:/usr/bin; exec hutch batch " TASK_FLAG

static json_t *describe_task(const struct policy *policy)
{
	uint64_t mib = policy_limits(policy, LIMIT_MEMORY) ? policy->limits[LIMIT_MEMORY] / MIB
							   : TASK_SPEC_MEMORY_MIB;

	/* That limit is in thousandths, so a core counts as 1 GHz. */
	uint64_t mhz = policy_limits(policy, LIMIT_CPUS) ? policy->limits[LIMIT_CPUS] : DEFAULT_MHZ;
	return json_pack("{ss ss s{ss s[ss]} s{sI sI} s{si si}}", "Name", TASK_NAME, "Driver",
			 "raw_exec", "Config", "command", "/bin/sh", "args", "-c", SCRIPT,
			 "Resources", "CPU", (json_int_t)mhz, "MemoryMB", (json_int_t)mib + OWN_MIB,
			 "LogConfig", "MaxFiles", 1, "MaxFileSizeMB", 1);
}

json_t *nomad_spec_new(const char *id, const struct policy *policy)
{
	/* A task gets its job once, so each try needs an allocation of its own. */
	json_t *restart = json_pack("{si ss}", "Attempts", 0, "Mode", "fail");
	json_t *reschedule =
		json_pack("{si sI sI ss sb}", "Attempts", RETRIES, "Interval", RETRY_WINDOW_NS,
			  "Delay", RETRY_DELAY_NS, "DelayFunction", "constant", "Unlimited", false);
	json_t *group =
		json_pack("{ss si so so s[o]}", "Name", TASK_NAME, "Count", 1, "RestartPolicy",
			  restart, "ReschedulePolicy", reschedule, "Tasks", describe_task(policy));
	json_t *linux_only = json_pack("{ss ss ss}", "LTarget", "${attr.kernel.name}", "Operand",
				       "=", "RTarget", "linux");
	return json_pack("{s{ss ss ss s[s] s[o] s[o]}}", "Job", "ID", id, "Name", id, "Type",
			 "batch", "Datacenters", "*", "Constraints", linux_only, "TaskGroups",
			 group);
}
