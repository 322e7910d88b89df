helpers += {
  'hutch-broker': {
    'sources': files(
      'ask.c',
      'audit.c',
      'authority.c',
      'connection.c',
      'dial.c',
      'http1.c',
      'http2.c',
      'judge.c',
      'listener.c',
      'lockdown.c',
      'main.c',
      'names.c',
      'opening.c',
      'refusal.c',
      'relay.c',
      'reload.c',
      'request.c',
      'resolver.c',
      'securing.c',
      'settings.c',
      'stream.c',
      'tls.c',
    ),
  },
}

# Linked dynamically, so that the system's updates to OpenSSL and its name services reach it.
helper_libraries += {
  'hutch-broker': [
    dependency('libevent_core'),
    dependency('libnghttp2'),
    dependency('openssl', version: '>= 3'),
    dependency('threads'),
  ],
}
fuzzers += {
  'exchange': declare_dependency(
    sources: files('http1.c', 'http2.c', 'refusal.c', 'request.c', 'stream.c'),
    dependencies: helper_libraries['hutch-broker'],
  ),
}
