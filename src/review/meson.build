helpers += {
  'hutch-review': {
    'sources': files(
      '../cli/json.c',
      '../cli/say.c',
      'apply.c',
      'assess.c',
      'bases.c',
      'changes.c',
      'checkout.c',
      'configs.c',
      'diff.c',
      'ignores.c',
      'main.c',
      'mirror.c',
      'patch.c',
      'prune.c',
      'reflogs.c',
      'refs.c',
      'replicate.c',
      'risks.c',
      'sandboxes.c',
      'snapshots.c',
      'tidy.c',
      'transfer.c',
    ),
  },
}
helper_libraries += {'hutch-review': [dependency('libgit2', version: '>= 1.5')]}
