# Claude Code
version: 1
allow:
  - '@anthropic'
  - platform.claude.com:443 # to log in
secret:
  - ANTHROPIC_API_KEY@${ANTHROPIC_BASE_URL:-api.anthropic.com}
  - ANTHROPIC_AUTH_TOKEN@${ANTHROPIC_BASE_URL} # only a gateway issues one
  - CLAUDE_CODE_OAUTH_TOKEN@api.anthropic.com # only Anthropic issues one
login: claude
keep: [~/.claude]
inherit:
  - ~/.claude/*.md
  - ~/.claude/*.sh # as for a status line
  - ~/.claude/agents/*
  - ~/.claude/commands/*
  - ~/.claude/hooks/*
  - ~/.claude/output-styles/*
  - ~/.claude/rules/*
  - ~/.claude/scripts/*
  - ~/.claude/skills/*
  - ~/.claude/keybindings.json#+bindings
  - ~/.claude/settings.json#+env.*_MODEL, +permissions.deny, +permissions.ask, -apiKeyHelper,
    -env.CLAUDE_CODE_USE_*, -enabledPlugins, -extraKnownMarketplaces
  - ~/.claude.json:~/.claude/.claude.json#mcpServers, projects.@project.mcpServers, theme, editorMode
  - /etc/claude-code/managed-settings.json#+env.*_MODEL, +env.*_BASE_URL, +permissions, +*McpServers
  - /etc/claude-code/managed-settings.d/*.json#+env.*_MODEL, +env.*_BASE_URL, +permissions, +*McpServers
  - /etc/claude-code/managed-mcp.json
  - /etc/claude-code/.claude
  - /etc/claude-code/CLAUDE.md
  - /run/hutch/README:/etc/claude-code/CLAUDE.md
env:
  CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: 1
  CLAUDE_CONFIG_DIR: ~/.claude # else its state lies beside that folder, and is lost
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: 1
  IS_SANDBOX: 1
  ANTHROPIC_MODEL:
  ANTHROPIC_DEFAULT_OPUS_MODEL:
  ANTHROPIC_DEFAULT_SONNET_MODEL:
  ANTHROPIC_DEFAULT_HAIKU_MODEL:
  ANTHROPIC_SMALL_FAST_MODEL:
  ANTHROPIC_CUSTOM_MODEL_OPTION:
  CLAUDE_CODE_SUBAGENT_MODEL:
file:
  # Its own sandbox needs user namespaces. This overrides a project that asks for it, but
  # not the organisation.
  /etc/claude-code/managed-settings.json: |
    {"sandbox": {"enabled": false}}
