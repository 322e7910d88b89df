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
  'cli/result_file.c',
  'cli/run.c',
  'cli/trust.c',
)

api_sources = files(
  'lib/capture.c',
  'lib/policy.c',
  'lib/process.c',
  'lib/result.c',
  'lib/spawn.c',
)
core_sources += api_sources + files('lib/output.c')
plain_fuzzers += ['capture']

subdir('batch')
subdir('mcp')
