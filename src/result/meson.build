core_sources += files('result.c')
