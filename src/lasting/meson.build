core_sources += files(
  'caller.c',
  'clients.c',
  'control.c',
  'copy.c',
  'copy_stream.c',
  'execs.c',
  'findings.c',
  'messages.c',
  'refresh.c',
  'server.c',
  'start.c',
  'update.c',
)
