profile_rows = custom_target(
  'profile_rows',
  input: [
    'definition/profile_rows.awk', 'definition/profiles/claude.yaml', 'definition/profiles/codex.yaml',
    'definition/profiles/gemini.yaml', 'definition/profiles/opencode.yaml',
  ],
  output: 'profile_rows.h',
  command: [find_program('awk'), '-f', '@INPUT@'],
  capture: true,
)

option_sources = files(
  'envfile.c',
  'inherit.c',
  'options.c',
  'passed.c',
  'tier.c',
)
core_sources += [option_sources, profile_rows]
core_sources += files(
  'paths.c',
  'definition/aws.c',
  'definition/from.c',
  'definition/lend.c',
  'definition/load.c',
  'definition/merge.c',
  'definition/parse.c',
  'definition/profile.c',
  'definition/schema.c',
  'definition/setting.c',
  'definition/source.c',
  'definition/template.c',
  'definition/terms.c',
  'definition/trust.c',
  'definition/variables.c',
  'definition/srt/files.c',
  'definition/srt/glob.c',
  'definition/srt/parse.c',
  'definition/srt/search.c',
  'definition/srt/srt.c',
  'registries/registries.c',
  'registries/syntax.c',
)
core_libraries += dependency('yaml-0.1', static: static)
plain_fuzzers += ['definition', 'envfile', 'options', 'registries', 'srt', 'variables']
