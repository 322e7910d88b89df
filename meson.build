project(
  'hutch', 'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu17', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
sanitized = get_option('b_sanitize') != 'none'
static = get_option('static') and not sanitized

foreach native : [false, true]
  add_project_arguments(
    '-D_GNU_SOURCE',
    '-DHUTCH_VERSION="@0@"'.format(meson.project_version()),
    meson.get_compiler('c', native: native).get_supported_arguments(
      '-Wshadow', '-Wformat=2', '-Wmissing-prototypes', '-Wstrict-prototypes', '-Wvla',
      '-Wno-missing-field-initializers', '-Wno-format-truncation',
    ),
    language: 'c',
    native: native,
  )
endforeach
branch_protection = {'x86_64': '-fcf-protection', 'aarch64': '-mbranch-protection=standard'}
add_project_arguments(
  cc.get_supported_arguments(
    '-fstack-protector-strong', '-fstack-clash-protection',
    branch_protection.get(host_machine.cpu_family(), []),
  ),
  language: 'c',
)
if get_option('fuzzers')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif
if sanitized
  add_project_arguments('-fno-sanitize-recover=all', language: 'c')
elif get_option('optimization') != '0'
  # Level 3 needs GCC 12 or Clang, and glibc 2.34.
  level = cc.get_define(
    '__USE_FORTIFY_LEVEL',
    prefix: '#include <features.h>',
    args: ['-O2', '-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3'],
  ) == '3' ? '3' : '2'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=' + level, language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', language: 'c')

subdir('src')
hutch = executable(
  'hutch', cli_sources,
  dependencies: core,
  pie: true,
  link_args: static ? '-static-pie' : [],
  install: true,
)
programs = [hutch]
helper_options = {
  'include_directories': includes, 'pie': true, 'install': true, 'install_dir': 'libexec/hutch',
}
foreach name, how : helpers
  programs += executable(
    name, kwargs: how + helper_options + {'dependencies': [core, how.get('dependencies', [])]},
  )
endforeach
foreach name, sources : standalone_helpers
  programs += executable(
    name, sources,
    kwargs: helper_options,
    c_args: '-fno-sanitize=all',
    link_args: '-static-pie',
    override_options: ['b_sanitize=none'],
  )
endforeach
foreach name, sources : preloaded_libraries
  programs += shared_module(
    name, sources,
    name_prefix: '',
    c_args: ['-fno-sanitize=all', '-fno-stack-protector'],
    link_args: '-nostdlib',
    override_options: ['b_sanitize=none'],
    install: true,
    install_dir: 'libexec/hutch',
  )
endforeach
libhutch = shared_library(
  'hutch', library_sources, preset_rows,
  include_directories: includes,
  dependencies: dependency('jansson', static: false),
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'src/front/lib/hutch.map',
  link_depends: 'src/front/lib/hutch.map',
  soversion: '0',
  install: true,
  install_dir: 'lib',
)
install_headers('include/hutch.h')
configure_file(
  input: 'src/front/lib/hutch.pc.in', output: 'hutch.pc',
  configuration: {'VERSION': meson.project_version()},
  install_dir: 'lib/pkgconfig',
)
install_data('schema/hutch.schema.json', 'packaging/hutch.apparmor', install_dir: 'share/hutch')
install_data('packaging/serve/hutch-serve.service', install_dir: 'lib/systemd/user')
install_data(
  'README.md', 'CHANGELOG.md', 'SECURITY.md', 'CONTRIBUTING.md', 'LICENSE',
  install_dir: 'share/doc/hutch',
)
install_subdir('docs', install_dir: 'share/doc/hutch')
subdir('packaging/manual')
alias_target('programs', programs, libhutch, manual)
subdir('tests')
