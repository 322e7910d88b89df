base_sources = files(
  'accounts.c',
  'base64.c',
  'channel.c',
  'console.c',
  'debug.c',
  'dir.c',
  'error.c',
  'expand.c',
  'fd.c',
  'helper.c',
  'ids.c',
  'json.c',
  'json_output.c',
  'lists.c',
  'nss.c',
  'parallel.c',
  'path.c',
  'percent.c',
  'pool.c',
  'program.c',
  'progress.c',
  'random.c',
  'records.c',
  'resolve.c',
  'signals.c',
  'suggest.c',
  'text.c',
  'tree.c',
  'units.c',
  'walk.c',
)
core_sources += base_sources
core_libraries += [dependency('jansson', static: static), dependency('libmd', static: static)]
core_libraries += dependency('threads')
plain_fuzzers += ['accounts', 'channel', 'lists', 'path', 'records', 'subids', 'units']

# For the programs that can't link the core.
base_essentials = files('error.c', 'fd.c', 'pool.c', 'text.c')
