core_sources += files(
  'filter.c',
  'folder.c',
  'init.c',
  'launch.c',
  'notify.c',
  'plan.c',
  'rules.c',
)
