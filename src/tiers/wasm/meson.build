core_sources += files('tier.c')

wasi_sources = files(
  'runtime/fd_calls.c',
  'runtime/path_calls.c',
  'runtime/process_calls.c',
  'runtime/wasi.c',
)
wasm_sources = wasi_sources + files(
  'runtime/code.c',
  'runtime/engine.c',
  'runtime/module.c',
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
    sources: wasi_sources,
    link_args: '-Wl,--wrap=ppoll,--wrap=__ppoll_chk',
  ),
  'wasm': declare_dependency(sources: wasm_sources),
}
