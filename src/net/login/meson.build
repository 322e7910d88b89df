core_sources += files(
  'agent_files.c',
  'lend.c',
  'store.c',
  'template.c',
  'tokens.c',
)
plain_fuzzers += ['login']

helpers += {
  'hutch-login': {
    'sources': files('endpoint.c', 'main.c'),
    'dependencies': dependency('libcurl', version: '>= 7.81'),
  },
}
