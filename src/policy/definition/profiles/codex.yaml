# Codex CLI
version: 1
allow:
  - '@openai'
  - auth.openai.com:443 # to log in
  - chatgpt.com:443 # the model, after a login
  - GET raw.githubusercontent.com:443/openai/codex/main/announcement_tip.toml # no setting stops it
secret:
  - OPENAI_API_KEY@${OPENAI_BASE_URL:-api.openai.com}
  - CODEX_API_KEY@${OPENAI_BASE_URL:-api.openai.com}
login: codex
keep: [~/.codex]
inherit:
  - ~/.codex/AGENTS.md
  - ~/.codex/AGENTS.override.md:~/.codex/AGENTS.md
  - /run/hutch/README:~/.codex/AGENTS.md
  - ~/.codex/agents/*#+developer_instructions
  - ~/.codex/prompts/*
  - ~/.codex/skills/*
  - ~/.agents/skills/*
  - ~/.codex/hooks.json
  - ~/.codex/hooks/*
  - ~/.codex/rules/*:/etc/codex/rules # it saves its answers in the other folder
  - /etc/codex/config.toml#-sandbox_mode
  - ~/.codex/config.toml:/etc/codex/config.toml#+*instructions, -projects, -sandbox_mode,
    -default_permissions, -openai_base_url, -*_file, -model_catalog_json, -*_credentials_store,
    -check_for_update_on_startup, -analytics, -features.plugins, -plugins, -marketplaces
  - /etc/codex/managed_config.toml#+*instructions
  - /etc/codex/requirements.toml#+*instructions, +rules, +mcp_servers
  - /etc/codex/skills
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
