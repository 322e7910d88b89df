helpers += {
  'hutch-image': {
    'sources': files(
      'challenge.c',
      'commands.c',
      'digest.c',
      'document.c',
      'extract.c',
      'http.c',
      'image_store.c',
      'install.c',
      'jail.c',
      'keyring.c',
      'layers.c',
      'layout.c',
      'login.c',
      'main.c',
      'member.c',
      'pack.c',
      'pull.c',
      'registry.c',
      'stack.c',
      'unpack.c',
    ),
    'dependencies': [
      dependency('libarchive'),
      dependency('libcrypto', version: '>= 3'),
      dependency('libcurl', version: '>= 7.81'),
    ],
  },
}

foreach name : ['challenge', 'login', 'member']
  fuzzers += {'image_' + name: declare_dependency(sources: files(name + '.c'))}
endforeach
fuzzers += {
  'image_documents': declare_dependency(sources: files('document.c')),
  'image_layer': declare_dependency(
    sources: [fuzz_scratch, files('extract.c', 'member.c', 'stack.c')],
    dependencies: dependency('libarchive'),
  ),
}
