"""An OpenAI-compatible API that gives any model tool calls. It never runs code and stores nothing."""
