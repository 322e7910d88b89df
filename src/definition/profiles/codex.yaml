# Codex CLI
version: 1
allow: ['@openai']
secret: [OPENAI_API_KEY@api.openai.com]
