# Gemini CLI
version: 1
allow: ['@gemini']
secret: [GEMINI_API_KEY@generativelanguage.googleapis.com]
