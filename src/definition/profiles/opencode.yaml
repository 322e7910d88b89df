# opencode
version: 1
allow: ['@anthropic', '@openai']
secret: [ANTHROPIC_API_KEY@api.anthropic.com, OPENAI_API_KEY@api.openai.com]
