core_sources += files(
  'guest/config.c',
  'guest/frame.c',
  'guest/launch.c',
  'guest/link.c',
  'guest/plan.c',
  'guest/ports.c',
)
core_sources += files('vm/files.c', 'vm/find.c', 'vm/modules.c')
helpers += {
  'hutch-engine': {
    'sources': files(
      'gvisor/engine.c',
      'guest/engine/children.c',
      'guest/engine/engine.c',
      'guest/engine/frames.c',
      'guest/engine/freezer.c',
      'guest/engine/jobs.c',
      'vm/engine/file_server.c',
      'vm/engine/prepare.c',
      'vm/engine/qemu.c',
      'vm/engine/start.c',
    ),
  },
}
standalone_helpers += {
  'hutch-guest': base_essentials + files(
    '../base/channel.c',
    '../base/dir.c',
    '../base/lists.c',
    '../base/path.c',
    '../init/ancestry.c',
    '../init/command.c',
    '../init/exec.c',
    '../init/reaper.c',
    '../init/session.c',
    '../net/netlink.c',
    'guest/config.c',
    'guest/frame.c',
    'guest/link.c',
    'guest/ports.c',
    'vm/modules.c',
    'guest/agent/agent.c',
    'guest/agent/init.c',
    'guest/agent/tasks.c',
    'vm/agent/boot.c',
    'vm/agent/docker.c',
    'vm/agent/modprobe.c',
    'vm/agent/network.c',
    'vm/agent/root.c',
  ),
}
shim_sources = files('gvisor/shim.c')
fuzzers += {'guest': declare_dependency(sources: files('guest/engine/frames.c', 'guest/engine/jobs.c'))}
plain_fuzzers += ['guest_config', 'modules']

subdir('landlock')
subdir('wasm')
