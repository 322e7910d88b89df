core_sources += files(
  'config.c',
  'frame.c',
  'launch.c',
  'link.c',
  'plan.c',
  'ports.c',
)
engine_sources = files(
  'engine/children.c',
  'engine/engine.c',
  'engine/frames.c',
  'engine/freezer.c',
  'engine/jobs.c',
)
agent_sources = base_essentials + files(
  '../../base/channel.c',
  '../../base/dir.c',
  '../../base/lists.c',
  '../../base/path.c',
  '../../init/ancestry.c',
  '../../init/command.c',
  '../../init/exec.c',
  '../../init/messages.c',
  '../../init/reaper.c',
  '../../init/session.c',
  'config.c',
  'frame.c',
  'link.c',
  'ports.c',
  'agent/agent.c',
  'agent/init.c',
  'agent/tasks.c',
)

fuzzers += {'guest': declare_dependency(sources: files('engine/frames.c', 'engine/jobs.c'))}
plain_fuzzers += 'guest_config'
