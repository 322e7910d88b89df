helpers += {
  'hutch-mcp': {
    'sources': files(
      '../cli/say.c',
      'commands.c',
      'files.c',
      'main.c',
      'rpc.c',
      'sandbox.c',
      'server.c',
      'sharers.c',
      'tools.c',
    ),
  },
}
fuzzers += {'mcp': declare_dependency(sources: files('rpc.c'))}
