helpers += {
  'hutch-image': {
    'sources': files(
      'challenge.c',
      'commands.c',
      'digest.c',
      'documents.c',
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
      'place.c',
      'pull.c',
      'registry.c',
      'stack.c',
      'unpack.c',
    ),
    'dependencies': [
      dependency('libarchive'),
      dependency('libcrypto', version: '>= 3'),
      dependency('libcurl', version: '>= 7.84'),
    ],
  },
}

foreach name : ['challenge', 'documents', 'login', 'member']
  fuzzers += {'image_' + name: declare_dependency(sources: files(name + '.c'))}
endforeach
fuzzers += {
  'image_layer': declare_dependency(
    sources: [fuzz_scratch, files('member.c', 'place.c', 'stack.c')],
    dependencies: dependency('libarchive'),
  ),
}
