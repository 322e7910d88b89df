# The man pages and the completions, from the option table and the help texts.

# When cross-compiling, hutch itself can't be asked.
describe = executable(
  'describe', 'describe.c', policy_sources, preset_rows, profile_rows,
  '../../src/front/cli/help.c', '../../src/base/console.c',
  include_directories: includes,
  override_options: ['b_sanitize=none', 'optimization=0'],
  native: true,
)

manual = custom_target(
  'manual',
  output: ['man1', 'hutch', '_hutch', 'hutch.fish'],
  command: [
    find_program('python3'), '-B', files('generate.py'), describe, meson.project_version(), '@OUTDIR@',
  ],
  depend_files: [
    'commands.py', 'help_text.py', 'man.py', 'shells.py',
    'completion.bash', 'completion.fish', 'completion.zsh',
  ],
  install: true,
  install_dir: [
    'share/man',
    'share/bash-completion/completions',
    'share/zsh/site-functions',
    'share/fish/vendor_completions.d',
  ],
)
