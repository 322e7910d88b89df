standalone_helpers += {
  'hutch-sudo': base_essentials + files(
    '../../init/bpf.c',
    'account.c',
    'become.c',
    'copy_up.c',
    'fake_ids.c',
    'file_calls.c',
    'id_calls.c',
    'main.c',
    'owner.c',
    'request.c',
    'tracer.c',
  ),
}

fuzzers += {
  'owner': declare_dependency(sources: files('owner.c')),
  'sudo_request': declare_dependency(sources: files('request.c')),
}
