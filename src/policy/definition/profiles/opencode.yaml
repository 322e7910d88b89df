# opencode, which has no sandbox of its own
version: 1
allow:
  - '@anthropic'
  - '@openai'
  - '@gemini'
  - '@openrouter'
  - '@opencode'
  - auth.openai.com:443 # to log in
  - chatgpt.com:443 # the model, after a login
  - GET models.opencode.ai:443/* # its list of models
secret:
  - ANTHROPIC_API_KEY@${ANTHROPIC_BASE_URL:-api.anthropic.com}
  - OPENAI_API_KEY@${OPENAI_BASE_URL:-api.openai.com}
  - GOOGLE_GENERATIVE_AI_API_KEY@generativelanguage.googleapis.com
  - OPENROUTER_API_KEY@openrouter.ai
login: opencode
keep: [~/.local/share/opencode, ~/.local/state/opencode, ~/.config/opencode]
inherit:
  - ~/.config/opencode/*.md
  - ~/.config/opencode/agent/*
  - ~/.config/opencode/agents/*
  - ~/.config/opencode/command/*
  - ~/.config/opencode/commands/*
  - ~/.config/opencode/skill/*
  - ~/.config/opencode/skills/*
  - ~/.config/opencode/themes/*#+*
  - ~/.config/opencode/opencode.json#+permission, -plugin
  - ~/.config/opencode/opencode.jsonc:~/.config/opencode/opencode.json#+permission, -plugin
  - ~/.config/opencode/tui.json#+keybinds, -plugin
  - ~/.config/opencode/package-lock.json#lockfileVersion
  - ~/.agents/skills/*
  - ~/.claude/CLAUDE.md # it reads these too
  - ~/.claude/skills/*
  - /etc/opencode/*.json#+permission, +provider.*.baseURL
  - /etc/opencode/*.jsonc#+permission, +provider.*.baseURL
env:
  OPENCODE_CONFIG_CONTENT: '{"instructions": ["/run/hutch/README"]}'
  OPENCODE_DISABLE_AUTOUPDATE: true
  OPENCODE_DISABLE_LSP_DOWNLOAD: true
file:
  # Without these, it asks npm for its library for plug-ins at each start.
  ~/.config/opencode/node_modules/.hutch: ''
  ~/.config/opencode/package-lock.json: |
    {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
