api_sources = files('capture.c', 'policy.c', 'process.c', 'result.c', 'spawn.c')
core_sources += api_sources + files('output.c')
library_sources = api_sources + policy_sources + files(
  '../base/error.c',
  '../base/fd.c',
  '../base/json.c',
  '../base/pool.c',
  '../base/program.c',
  '../base/text.c',
)
fuzzers += {'capture': []}
