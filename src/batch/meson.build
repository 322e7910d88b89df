helpers += {
  'hutch-batch': {
    'sources': files(
      '../cli/help.c',
      '../cli/say.c',
      'arguments.c',
      'batch.c',
      'job.c',
      'journal.c',
      'lines.c',
      'local.c',
      'main.c',
      'record.c',
      'report.c',
      'source.c',
      'table.c',
    ),
  },
}
