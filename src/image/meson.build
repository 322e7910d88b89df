foreach name : ['challenge', 'documents', 'login', 'member']
  fuzzers += {'image_' + name: declare_dependency(sources: files(name + '.c'))}
endforeach
fuzzers += {
  'image_layer': declare_dependency(
    sources: [fuzz_scratch, files('member.c', 'place.c', 'stack.c')],
    dependencies: dependency('libarchive'),
  ),
  'image_name': [],
  'image_record': [],
}

helpers += {
  'hutch-image': {
    'sources': files(
      'challenge.c',
      'child.c',
      'commands.c',
      'digest.c',
      'documents.c',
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
      'shelf.c',
      'stack.c',
      'transfer.c',
      'unpack.c',
      '../cli/json.c',
      '../cli/say.c',
    ),
  },
}
helper_libraries += {
  'hutch-image': [
    dependency('libarchive'),
    dependency('libcrypto', version: '>= 3'),
    dependency('libcurl', version: '>= 7.84'),
  ],
}
