# A fuzzer is linked with libFuzzer for `make fuzz`, and else with a short, seeded driver.
foreach name : plain_fuzzers
  fuzzers += {name: []}
endforeach
driver = static_library('driver', 'fuzz/driver.c', dependencies: core, build_by_default: false)
foreach name, needs : fuzzers
  source = files('fuzz/fuzz_@0@.c'.format(name))
  if get_option('fuzzers')
    executable('fuzz_' + name, source, dependencies: [core, needs], link_args: '-fsanitize=fuzzer')
  elif not get_option('tests').disabled()
    test(
      'property_' + name,
      executable('property_' + name, source, link_whole: driver, dependencies: [core, needs]),
      args: meson.current_source_dir() / 'fuzz' / 'seeds' / name,
      timeout: 120,
    )
  endif
endforeach

cmocka = dependency('cmocka', required: get_option('tests'))
if cmocka.found()
  executable('verdicts', 'verdicts/verdicts.c', dependencies: core)
  foreach name : ['base', 'blank', 'diagnose', 'git', 'network', 'policy']
    test(name, executable('test_' + name, 'unit/test_@0@.c'.format(name), dependencies: [core, cmocka]))
  endforeach
  test(
    'tiers', executable('test_tiers', 'unit/test_tiers.c', dependencies: [core, cmocka]),
    args: files('../docs/isolation.md'),
  )
  test(
    'seccomp',
    executable(
      'test_seccomp', 'unit/test_seccomp.c', '../src/init/syscalls.c',
      dependencies: [core, cmocka, dependency('libseccomp')],
    ),
  )
endif

# The tests build these against an installed copy. Here the compiler and the linters see them.
if not get_option('tests').disabled()
  executable('embed', '../examples/embed.c', include_directories: includes, link_with: libhutch)
  executable(
    'caller', 'embed/caller.c',
    include_directories: includes, link_with: libhutch, dependencies: dependency('threads'),
  )
endif
