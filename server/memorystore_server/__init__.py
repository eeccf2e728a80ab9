"""The MemoryStore server."""
