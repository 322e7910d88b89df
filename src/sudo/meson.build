helpers += {
  'hutch-sudo': {
    'sources': files(
      '../base/error.c',
      '../base/fd.c',
      '../base/pool.c',
      '../base/text.c',
      'account.c',
      'become.c',
      'capabilities.c',
      'file_calls.c',
      'id_calls.c',
      'main.c',
      'owner.c',
      'persona.c',
      'request.c',
      'tracer.c',
    ),
    'c_args': '-fno-sanitize=all',
    'link_args': '-static-pie',
    'override_options': ['b_sanitize=none'],
  },
}

fuzzers += {
  'owner': declare_dependency(sources: files('owner.c')),
  'sudo_request': declare_dependency(sources: files('request.c')),
  'system_text': [],
}
