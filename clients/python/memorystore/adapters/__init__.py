"""Adapters for agent frameworks. Each needs its extra: `langchain` or `openai-agents`."""
