helpers += {
  'hutch-mcp': {
    'sources': files(
      'code.c',
      'commands.c',
      'execution.c',
      'files.c',
      'fresh.c',
      'main.c',
      'rpc.c',
      'sandbox.c',
      'server.c',
      'share_lock.c',
      'tools.c',
    ),
  },
}

fuzzers += {
  'mcp': declare_dependency(sources: files('rpc.c')),
  'mcp_execution': declare_dependency(sources: files('execution.c')),
}
