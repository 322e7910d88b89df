helpers += {
  'hutch-serve': {
    'sources': files(
      'api.c',
      'api_lists.c',
      'api_snapshots.c',
      'ceiling.c',
      'connections.c',
      'expiry.c',
      'http.c',
      'lifecycle.c',
      'main.c',
      'parse.c',
      'peers.c',
      'proxy.c',
      'quota.c',
      'record.c',
      'registry.c',
      'request.c',
      'settings.c',
      'spares.c',
      'traffic.c',
      'upstream.c',
    ),
    'dependencies': [
      dependency('libmicrohttpd', version: '>= 0.9.75'),
      dependency('libcurl', version: '>= 7.81'),
      dependency('libcrypto'),
    ],
  },
}

fuzzers += {
  'ceiling': declare_dependency(sources: files('ceiling.c')),
  'serve': declare_dependency(sources: files('parse.c', 'record.c')),
}
