core_sources += files(
  'body.c',
  'dns.c',
  'escape.c',
  'frame.c',
  'hello.c',
  'http.c',
  'redact.c',
  'sniff.c',
  'swap.c',
  'websocket.c',
)
foreach name : ['chunks', 'dns', 'escape', 'hello', 'http', 'redact']
  fuzzers += {name: []}
endforeach
