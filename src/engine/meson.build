core_sources += files(
  '../confine/hull.c',
  '../plan/engine.c',
  '../plan/engine_find.c',
  '../sandbox/engine.c',
  '../sandbox/machine.c',
  '../tiers/brief.c',
  '../tiers/link.c',
  '../tiers/modules.c',
  '../tiers/ports.c',
  '../wire/frame.c',
)

helpers += {
  'hutch-engine': {
    'sources': files(
      'children.c',
      'file_server.c',
      'freezer.c',
      'gvisor.c',
      'hear.c',
      'jobs.c',
      'main.c',
      'prepare.c',
      'qemu.c',
      'vm.c',
    ),
  },
}

fuzzers += {
  'guest': declare_dependency(sources: files('hear.c', 'jobs.c')),
  'brief': [],
  'modules': [],
}
