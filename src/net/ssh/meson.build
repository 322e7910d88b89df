rule_sources += files('../rules/ssh.c')
core_sources += files('connector.c', 'grants.c', 'lookup.c', 'wire.c')
ssh_agent_sources = files('agent.c', 'host_key.c')
ssh_proxy_sources = ssh_agent_sources + files('proxy.c')
standalone_helpers += {
  'hutch-ssh-sign': base_essentials + files('../../base/base64.c', 'sign.c', 'wire.c'),
}
fuzzers += {
  'ssh_agent': declare_dependency(sources: ssh_agent_sources, dependencies: dependency('libcrypto')),
}
