core_sources += files(
  '../plan/image.c',
  '../plan/image_source.c',
  '../store/image_name.c',
  '../store/images.c',
)

# These do no I/O, and need no library but the core's.
image_parsers = files('challenge.c', 'documents.c', 'login.c', 'member.c')

helpers += {
  'hutch-image': {
    'sources': image_parsers + files(
      'child.c',
      'commands.c',
      'digest.c',
      'install.c',
      'jail.c',
      'keyring.c',
      'layers.c',
      'layout.c',
      'main.c',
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
