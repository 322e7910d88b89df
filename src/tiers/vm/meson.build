core_sources += files(
  'find.c',
  'modules.c',
  'state.c',
  'tier.c',
)
helpers += {
  'hutch-vm-engine': {
    'sources': engine_sources + files(
      'engine/file_server.c',
      'engine/prepare.c',
      'engine/qemu.c',
      'engine/start.c',
    ),
  },
}
standalone_helpers += {
  'hutch-vm-agent': agent_sources + files(
    '../../net/netlink.c',
    'modules.c',
    'agent/boot.c',
    'agent/docker.c',
    'agent/main.c',
    'agent/modprobe.c',
    'agent/network.c',
    'agent/root.c',
  ),
}

plain_fuzzers += 'modules'
