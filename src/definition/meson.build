profile_rows = custom_target(
  'profile_rows',
  input: [
    'profile_rows.awk',
    'profiles/claude.yaml', 'profiles/codex.yaml', 'profiles/gemini.yaml', 'profiles/opencode.yaml',
  ],
  output: 'profile_rows.h',
  command: [find_program('awk'), '-f', '@INPUT@'],
  capture: true,
)

core_libraries += dependency('yaml-0.1', static: static)
core_sources += profile_rows
core_sources += files(
  'load.c', 'merge.c', 'parse.c', 'profile.c', 'schema.c', 'source.c', 'template.c', 'trust.c',
  'variables.c',
)
core_sources += files(
  'srt.c', 'srt_files.c', 'srt_glob.c', 'srt_parse.c', 'srt_rule.c', 'srt_search.c',
)
fuzzers += {'definition': [], 'srt': [], 'variables': []}
