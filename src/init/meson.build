seccomp_generate = executable(
  'seccomp_generate', 'seccomp_generate.c', 'bpf.c', 'syscalls.c',
  include_directories: includes,
  dependencies: dependency('libseccomp', native: true),
  override_options: ['b_sanitize=none'],
  native: true,
)
seccomp_filters = custom_target(
  'seccomp_filters', output: 'seccomp_filters.h', command: seccomp_generate, capture: true,
)

core_sources += files(
  'ancestry.c',
  'apparmor.c',
  'bpf.c',
  'cache.c',
  'command.c',
  'cover.c',
  'engine.c',
  'exec.c',
  'identity.c',
  'init.c',
  'landlock.c',
  'messages.c',
  'mounts.c',
  'nested.c',
  'nodes.c',
  'notify.c',
  'privileges.c',
  'reaper.c',
  'root.c',
  'session.c',
  'spare.c',
  'spawn.c',
  'spec.c',
  'stack.c',
  'sudo.c',
  'underlay.c',
)
