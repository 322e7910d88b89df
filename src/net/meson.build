preset_rows = custom_target(
  'preset_rows', input: ['rules/preset_rows.awk', 'rules/presets.txt'], output: 'preset_rows.h',
  command: [find_program('awk'), '-f', '@INPUT0@', '@INPUT1@'], capture: true,
)

rule_sources = files(
  'rules/address.c',
  'rules/decide.c',
  'rules/forge.c',
  'rules/host.c',
  'rules/logins.c',
  'rules/policy.c',
  'rules/presets.c',
  'rules/proxy.c',
  'rules/push.c',
  'rules/registry.c',
  'rules/rule.c',
  'rules/urlpath.c',
  'rules/vpn.c',
)
subdir('ssh')
core_sources += [rule_sources, preset_rows]
core_sources += files(
  'asking.c',
  'broker/refusal.c',
  'broker_messages.c',
  'brokers.c',
  'certificates.c',
  'namespace.c',
  'netlink.c',
  'nss.c',
  'offline.c',
  'pem.c',
  'plan.c',
  'redirect.c',
  'secrets.c',
  'source.c',
  'source_messages.c',
  'wire/body.c',
  'trust_store.c',
  'wire/credentials.c',
  'wire/dns.c',
  'wire/graphql.c',
  'wire/hello.c',
  'wire/http.c',
  'wire/jwt.c',
  'wire/lfs.c',
  'wire/oauth.c',
  'wire/parameters.c',
  'wire/receive_pack.c',
  'wire/redact.c',
  'wire/sniff.c',
  'wire/socks.c',
  'wire/swap.c',
  'wire/syn.c',
  'wire/websocket.c',
)
plain_fuzzers += [
  'chunks',
  'credentials',
  'dns',
  'forge',
  'graphql',
  'hello',
  'host',
  'http',
  'lfs',
  'nss',
  'pem',
  'proxy',
  'push_rule',
  'receive_pack',
  'redact',
  'rule',
  'socks',
  'syn',
  'urlpath',
]

subdir('login')

# Linked dynamically, so that the system's updates to OpenSSL and its name services reach it.
broker_libraries = [
  dependency('libevent_core'),
  dependency('libnghttp2'),
  dependency('openssl', version: '>= 3'),
  dependency('zlib'),
]
package_sources = files(
  'wire/gzip.c',
  'wire/json_scan.c',
  'wire/npm_index.c',
  'wire/package_index.c',
  'wire/package_request.c',
  'wire/pypi_index.c',
)
fuzzers += {'packages': declare_dependency(sources: package_sources, dependencies: dependency('zlib'))}
# What follows a connection's requests, which a fuzzer drives too.
exchange_sources = package_sources + files(
  'broker/ages.c',
  'broker/filter.c',
  'broker/filters/aws.c',
  'broker/filters/foreign.c',
  'broker/filters/git.c',
  'broker/filters/lent.c',
  'broker/filters/login.c',
  'broker/filters/package_age.c',
  'broker/filters/placeholder.c',
  'broker/filters/push.c',
  'broker/filters/rules.c',
  'broker/filters/secret.c',
  'broker/grpc.c',
  'broker/http1.c',
  'broker/http2.c',
  'broker/route.c',
  'broker/secrets.c',
  'broker/stream.c',
  'wire/sigv4.c',
)
helpers += {
  'hutch-broker': {
    'sources': exchange_sources + ssh_proxy_sources + files(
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
  'sigv4': declare_dependency(sources: files('wire/sigv4.c'), dependencies: broker_libraries),
}
