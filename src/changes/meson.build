core_sources += files('mount/cow.c', 'mount/overlay.c', 'mount/renames.c')

git_parsers = files('git_index.c', 'git_object.c')
fuzzers += {'git_objects': declare_dependency(sources: git_parsers)}

helpers += {
  'hutch-review': {
    'sources': files(
      'accept.c',
      'apply.c',
      'aside.c',
      'assess.c',
      'bases.c',
      'changes.c',
      'checkout.c',
      'configs.c',
      'conflicts.c',
      'diff.c',
      'follow.c',
      'history.c',
      'ignores.c',
      'libgit2/client.c',
      'log.c',
      'main.c',
      'mirror.c',
      'objects.c',
      'patch.c',
      'pins.c',
      'project_snapshot.c',
      'prune.c',
      'reflogs.c',
      'refs.c',
      'replicate.c',
      'revert.c',
      'revert_plan.c',
      'revert_spare.c',
      'risks.c',
      'run_diff.c',
      'runs.c',
      'sandboxes.c',
      'show.c',
      'snapshots.c',
      'tidy.c',
      'transfer.c',
      'undo.c',
    ) + git_parsers,
  },
  'hutch-libgit2': {
    'sources': files('libgit2/confine.c', 'libgit2/history_search.c', 'libgit2/main.c'),
    'dependencies': dependency('libgit2', version: '>= 1.5'),
  },
}
