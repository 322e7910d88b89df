preset_rows = custom_target(
  'preset_rows', input: ['rules/preset_rows.awk', 'rules/presets.txt'], output: 'preset_rows.h',
  command: [find_program('awk'), '-f', '@INPUT0@', '@INPUT1@'], capture: true,
)

rule_sources = files(
  'rules/address.c',
  'rules/decide.c',
  'rules/host.c',
  'rules/policy.c',
  'rules/presets.c',
  'rules/proxy.c',
  'rules/rule.c',
  'rules/urlpath.c',
)
core_sources += [rule_sources, preset_rows]
core_sources += files(
  'asking.c',
  'broker/refusal.c',
  'broker_messages.c',
  'brokers.c',
  'certificates.c',
  'namespace.c',
  'netlink.c',
  'offline.c',
  'pem.c',
  'plan.c',
  'redirect.c',
  'secrets.c',
  'source.c',
  'source_messages.c',
  'wire/body.c',
  'wire/credentials.c',
  'wire/dns.c',
  'wire/hello.c',
  'wire/http.c',
  'wire/jwt.c',
  'wire/parameters.c',
  'wire/redact.c',
  'wire/sniff.c',
  'wire/swap.c',
  'wire/syn.c',
  'wire/websocket.c',
)
plain_fuzzers += [
  'chunks',
  'credentials',
  'dns',
  'hello',
  'host',
  'http',
  'pem',
  'proxy',
  'redact',
  'rule',
  'syn',
  'urlpath',
]

# Linked dynamically, so that the system's updates to OpenSSL and its name services reach it.
broker_libraries = [
  dependency('libevent_core'),
  dependency('libnghttp2'),
  dependency('openssl', version: '>= 3'),
]
# What follows a connection's requests, which a fuzzer drives too.
exchange_sources = files(
  'broker/filter.c',
  'broker/filters/foreign.c',
  'broker/filters/placeholder.c',
  'broker/filters/rules.c',
  'broker/filters/secret.c',
  'broker/http1.c',
  'broker/http2.c',
  'broker/route.c',
  'broker/secrets.c',
  'broker/stream.c',
)
helpers += {
  'hutch-broker': {
    'sources': exchange_sources + files(
      'broker/admit.c',
      'broker/ask.c',
      'broker/audit.c',
      'broker/authority.c',
      'broker/confine.c',
      'broker/connection.c',
      'broker/detect.c',
      'broker/dial.c',
      'broker/hold.c',
      'broker/listener.c',
      'broker/main.c',
      'broker/names.c',
      'broker/queries.c',
      'broker/relay.c',
      'broker/reload.c',
      'broker/resolver.c',
      'broker/settings.c',
      'broker/terminate.c',
      'broker/tls.c',
    ),
    'dependencies': broker_libraries,
  },
}
fuzzers += {
  'exchange': declare_dependency(sources: exchange_sources, dependencies: broker_libraries),
}
