helpers += {
  'hutch-batch': {
    'sources': files(
      '../cli/help.c',
      '../cli/say.c',
      '../image/transfer.c',
      'arguments.c',
      'batch.c',
      'cargo.c',
      'job.c',
      'journal.c',
      'lines.c',
      'local.c',
      'main.c',
      'nomad.c',
      'nomad_api.c',
      'nomad_feed.c',
      'nomad_spec.c',
      'order.c',
      'record.c',
      'report.c',
      'source.c',
      'table.c',
      'task.c',
    ),
  },
}
helper_libraries += {'hutch-batch': [dependency('libcurl', version: '>= 7.84')]}
fuzzers += {
  'job': declare_dependency(sources: files('job.c', 'record.c')),
  'journal': declare_dependency(sources: [fuzz_scratch, files('journal.c', 'lines.c', 'record.c', 'table.c')]),
}
