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
env:
  OPENCODE_DISABLE_AUTOUPDATE: true
  OPENCODE_DISABLE_LSP_DOWNLOAD: true
