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
env:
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
  # Its own sandbox needs user namespaces. This overrides a project that asks for it.
  /etc/claude-code/managed-settings.json: |
    {"sandbox": {"enabled": false}}
