# Gemini CLI
version: 1
allow:
  - '@gemini'
  - oauth2.googleapis.com:443 # to log in
  - GET www.googleapis.com:443/oauth2/*
  - cloudcode-pa.googleapis.com:443 # the model, after a login
secret:
  - GEMINI_API_KEY@${GOOGLE_GEMINI_BASE_URL:-generativelanguage.googleapis.com}
login: gemini
keep: [~/.gemini]
env:
  GEMINI_SANDBOX: false # it needs Docker
  NO_BROWSER: true # a login then gives a code to paste
  GEMINI_MODEL:
