helpers += {
  'hutch-mcp': {
    'sources': files(
      'commands.c',
      'files.c',
      'main.c',
      'rpc.c',
      'sandbox.c',
      'server.c',
      'share_lock.c',
      'tools.c',
    ),
  },
}

fuzzers += {'mcp': declare_dependency(sources: files('rpc.c'))}
