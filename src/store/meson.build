core_sources += files(
  'approvals.c',
  'image_name.c',
  'images.c',
  'layer.c',
  'log.c',
  'lowers.c',
  'questions.c',
  'recipe.c',
  'sealed.c',
  'turn.c',
)
plain_fuzzers += ['approvals', 'image_name', 'image_record']
