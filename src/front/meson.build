cli_sources = files(
  'cli/approve.c',
  'cli/checks.c',
  'cli/doctor.c',
  'cli/explain.c',
  'cli/explain_definition.c',
  'cli/explain_network.c',
  'cli/explain_reach.c',
  'cli/help.c',
  'cli/init.c',
  'cli/lasting.c',
  'cli/log.c',
  'cli/login.c',
  'cli/main.c',
  'cli/prepared.c',
  'cli/prepared_job.c',
  'cli/result_file.c',
  'cli/run.c',
  'cli/trust.c',
)

api_sources = files(
  'lib/capture.c',
  'lib/policy.c',
  'lib/prepared.c',
  'lib/process.c',
  'lib/queue.c',
  'lib/result.c',
  'lib/spawn.c',
)
core_sources += api_sources + files('lib/output.c')
plain_fuzzers += ['capture']

subdir('batch')
subdir('envd')
subdir('mcp')
subdir('serve')
