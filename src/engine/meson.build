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
