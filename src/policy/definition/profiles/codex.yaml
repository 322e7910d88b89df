# Codex CLI
version: 1
allow:
  - '@openai'
  - auth.openai.com:443 # to log in
  - chatgpt.com:443 # the model, after a login
secret:
  - OPENAI_API_KEY@${OPENAI_BASE_URL:-api.openai.com}
  - CODEX_API_KEY@${OPENAI_BASE_URL:-api.openai.com}
login: codex
keep: [~/.codex]
env:
  CODEX_API_KEY: $OPENAI_API_KEY # `codex exec` reads only this one
file:
  # Its own sandbox needs user namespaces. It takes a base URL only from a file, and ignores an empty one.
  /etc/codex/config.toml: |
    sandbox_mode = "danger-full-access"
    openai_base_url = "${OPENAI_BASE_URL}"
    check_for_update_on_startup = false
    [features]
    plugins = false
    [analytics]
    enabled = false
