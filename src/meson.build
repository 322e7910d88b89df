includes = include_directories('.', '../include')

# Each folder adds to these.
core_sources = []
core_libraries = []
helpers = {} # programs that link the core: for each name, the arguments of executable()
standalone_helpers = {} # static programs that run inside any image: for each name, its sources
preloaded_libraries = {} # likewise, with no C library
plain_fuzzers = [] # those that need only the core
fuzzers = {} # the others: for each name, what it needs besides
fuzz_scratch = files('../tests/fuzz/scratch.c')

subdir('base')
subdir('policy')
subdir('result')
subdir('store')
subdir('init')
subdir('workspace')
subdir('rootfs')
subdir('net')
subdir('plan')
subdir('supervisor')
subdir('tiers')
subdir('lasting')
subdir('changes')
subdir('front')

# What it takes to read a command line, and no more.
policy_sources = base_essentials + option_sources + rule_sources
policy_sources += files('base/percent.c', 'base/suggest.c', 'base/units.c')
library_sources = api_sources + policy_sources + files('base/channel.c', 'base/json.c', 'base/lists.c', 'base/program.c')

core = declare_dependency(
  link_with: static_library(
    'core', core_sources, seccomp_filters,
    include_directories: includes, dependencies: core_libraries,
  ),
  sources: seccomp_filters,
  include_directories: includes,
  dependencies: core_libraries,
)
