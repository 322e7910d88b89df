core_sources += files('table.c')

subdir('guest')
foreach tier : ['gvisor', 'landlock', 'vm', 'wasm']
  if import('fs').is_dir(tier)
    subdir(tier)
  endif
endforeach
