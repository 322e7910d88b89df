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
inherit:
  - ~/.gemini/*.md
  - ~/.gemini/agents/*
  - ~/.gemini/commands/*#+prompt, +description
  - ~/.gemini/hooks/*
  - ~/.gemini/skills/*
  - ~/.agents/skills/*
  - ~/.gemini/policies/*:/etc/hutch/gemini/policies#+rule # it saves its answers in the other folder
  # It obeys the system's files only if root owns them, and nothing inside belongs to root.
  - /etc/gemini-cli/system-defaults.json:~/.gemini/settings.json#-tools.sandbox
  - ~/.gemini/settings.json#-security.auth, -tools.sandbox, -privacy, -general.enableAutoUpdate*
  - /etc/gemini-cli/settings.json:~/.gemini/settings.json
  - /etc/gemini-cli/policies/*:/etc/hutch/gemini/admin-policies#+rule
  - /run/hutch/README:~/.gemini/extensions/hutch/GEMINI.md
env:
  GEMINI_SANDBOX: false # it needs Docker
  NO_BROWSER: true # a login then gives a code to paste
  GEMINI_MODEL:
file:
  ~/.gemini/settings.json: |
    {"privacy": {"usageStatisticsEnabled": false},
     "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
     "policyPaths": ["~/.gemini/policies", "/etc/hutch/gemini/policies"],
     "adminPolicyPaths": ["/etc/hutch/gemini/admin-policies"]}
  ~/.gemini/extensions/hutch/gemini-extension.json: |
    {"name": "hutch", "version": "1.0.0", "contextFileName": "GEMINI.md"}
