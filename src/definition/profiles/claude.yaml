# Claude Code
version: 1
allow:
  - '@anthropic'
  - platform.claude.com:443 # to log in
secret:
  - ANTHROPIC_API_KEY@api.anthropic.com
  - CLAUDE_CODE_OAUTH_TOKEN@api.anthropic.com
keep: [~/.claude]
env:
  CLAUDE_CONFIG_DIR: ~/.claude # else its state lies beside that folder, and is lost
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: 1
  IS_SANDBOX: 1
file:
  # Its own sandbox needs user namespaces. This overrides a project that asks for it.
  /etc/claude-code/managed-settings.json: |
    {"sandbox": {"enabled": false}}
