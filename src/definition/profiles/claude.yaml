# Claude Code
version: 1
allow: ['@anthropic']
secret: [ANTHROPIC_API_KEY@api.anthropic.com]
