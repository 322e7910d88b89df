core_sources += files(
  'copies.c',
  'etc_contents.c',
  'etc_copy.c',
  'image_lookup.c',
  'image_source.c',
  'plan.c',
  'steps.c',
  'sudo/copy_up.c',
  'system.c',
  'system_copy/choose.c',
  'system_copy/list.c',
  'system_copy/settings.c',
  'system_copy/system_copy.c',
  'system_copy/write.c',
)
plain_fuzzers += ['system_text']

subdir('image')
subdir('sudo')
