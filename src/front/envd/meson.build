# It runs inside any image.
helpers += {
  'hutch-envd': {
    'sources': files(
      'daemon.c',
      'entry.c',
      'filesystem.c',
      'main.c',
      'metrics.c',
      'monitor.c',
      'multipart.c',
      'processes.c',
      'relay.c',
      'reply.c',
      'request.c',
      'transfer.c',
      'user.c',
      'watch.c',
    ),
    'dependencies': dependency('zlib', static: static),
    'link_args': static ? '-static-pie' : [],
  },
}

fuzzers += {'multipart': declare_dependency(sources: files('multipart.c'))}
