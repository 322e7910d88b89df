core_sources += files('tier.c')

wasm_sources = files(
  'runtime/calls.c',
  'runtime/code.c',
  'runtime/engine.c',
  'runtime/files.c',
  'runtime/module.c',
  'runtime/paths.c',
  'runtime/stubs.c',
)
helpers += {
  'hutch-wasm': {
    'sources': wasm_sources + files('runtime/main.c'),
    'link_args': static ? '-static-pie' : [],
  },
}

fuzzers += {
  'wasi': declare_dependency(
    sources: files('runtime/calls.c', 'runtime/files.c', 'runtime/paths.c'),
    link_args: '-Wl,--wrap=ppoll,--wrap=__ppoll_chk',
  ),
  'wasm': declare_dependency(sources: wasm_sources),
}
