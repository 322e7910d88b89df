wasm_sources = files(
  'calls.c',
  'code.c',
  'engine.c',
  'files.c',
  'module.c',
  'paths.c',
  'stubs.c',
)
helpers += {
  'hutch-wasm': {
    'sources': wasm_sources + files('../cli/say.c', 'main.c'),
    'link_args': static ? '-static-pie' : [],
  },
}
fuzzers += {
  'wasi': declare_dependency(
    sources: files('calls.c', 'files.c', 'paths.c'),
    link_args: '-Wl,--wrap=ppoll,--wrap=__ppoll_chk',
  ),
  'wasm': declare_dependency(sources: wasm_sources),
}
