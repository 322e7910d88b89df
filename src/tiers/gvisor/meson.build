core_sources += files('tier.c')
helpers += {'hutch-gvisor-engine': {'sources': engine_sources + files('engine.c')}}
standalone_helpers += {'hutch-gvisor-agent': agent_sources + files('agent.c')}
preloaded_libraries += {'hutch-shim': files('shim.c')}
