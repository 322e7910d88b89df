helpers += {
  'hutch-batch': {
    'sources': files(
      '../../rootfs/image/http.c',
      '../cli/help.c',
      'arguments.c',
      'batch.c',
      'job.c',
      'job_archive.c',
      'journal.c',
      'lines.c',
      'local.c',
      'main.c',
      'nomad.c',
      'nomad_api.c',
      'nomad_exec.c',
      'nomad_spec.c',
      'prepared.c',
      'record.c',
      'report.c',
      'source.c',
      'table.c',
      'task.c',
      'task_spec.c',
      'tempfile.c',
    ),
    'dependencies': dependency('libcurl', version: '>= 7.81'),
  },
}

fuzzers += {
  'job': declare_dependency(sources: files('job.c', 'record.c')),
  'journal': declare_dependency(sources: [fuzz_scratch, files('journal.c', 'lines.c', 'record.c', 'table.c', 'tempfile.c')]),
}
