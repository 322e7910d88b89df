core_sources += files('mount/cow.c', 'mount/overlay.c', 'mount/passing.c', 'mount/renames.c')
core_sources += files(
  'mount/git_state.c', 'mount/host_ctimes.c', 'mount/layer_watch.c', 'mount/summary.c',
)

git_parsers = files('git_index.c', 'git_object.c')
fuzzers += {'git_objects': declare_dependency(sources: git_parsers)}

helpers += {
  'hutch-review': {
    'sources': files(
      'accept.c',
      'apply.c',
      'apply_write.c',
      'bases.c',
      'checkout.c',
      'commits.c',
      'configs.c',
      'conflicts.c',
      'copy_changes.c',
      'copy_layer.c',
      'diff.c',
      'draft.c',
      'finish.c',
      'flatten.c',
      'follow.c',
      'ignores.c',
      'layer_walk.c',
      'libgit2/client.c',
      'log.c',
      'main.c',
      'merged.c',
      'mirror.c',
      'objects.c',
      'patch.c',
      'pins.c',
      'project_snapshot.c',
      'prune.c',
      'reflogs.c',
      'refs.c',
      'revert.c',
      'revert_plan.c',
      'revert_protect.c',
      'review.c',
      'risks.c',
      'run_diff.c',
      'runs.c',
      'sandboxes.c',
      'seal.c',
      'shadows.c',
      'show.c',
      'side_branch.c',
      'snapshot_diff.c',
      'snapshots.c',
      'sweep.c',
      'undo.c',
    ) + git_parsers,
  },
  'hutch-libgit2': {
    'sources': files('libgit2/confine.c', 'libgit2/history_search.c', 'libgit2/main.c'),
    'dependencies': dependency('libgit2', version: '>= 1.1'),
  },
}
