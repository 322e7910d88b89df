kernel_sources = custom_target(
  'kernel_sources',
  input: [
    'kernels/embed.awk', 'kernels/hutch_charts.py', 'kernels/hutch_display.py',
    'kernels/hutch_kernel.py', 'kernels/hutch_magics.py', 'kernels/hutch_plots.py',
    'kernels/kernel.bash', 'kernels/kernel.js',
  ],
  output: 'kernel_sources.h',
  command: [find_program('awk'), '-f', '@INPUT@'],
  capture: true,
)

# It runs inside any image.
helpers += {
  'hutch-envd': {
    'sources': files(
      'daemon.c',
      'entry.c',
      'filesystem.c',
      'interpreter.c',
      'interpreter_context.c',
      'interpreter_kernel.c',
      'main.c',
      'metrics.c',
      'monitor.c',
      'multipart.c',
      'processes.c',
      'relay.c',
      'reply.c',
      'request.c',
      'transfer.c',
      'user.c',
      'watch.c',
    ) + [kernel_sources],
    'dependencies': dependency('zlib', static: static),
    'link_args': static ? '-static-pie' : [],
  },
}

fuzzers += {'multipart': declare_dependency(sources: files('multipart.c'))}
