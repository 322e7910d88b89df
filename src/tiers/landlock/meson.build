core_sources += files(
  'filter.c',
  'folder.c',
  'init.c',
  'notify.c',
  'plan.c',
  'rules.c',
  'tier.c',
)
