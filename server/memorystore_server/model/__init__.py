"""The server's data types, and the rules that need no I/O.

This layer says what a head, a row and an etag are, who may reach a conversation, and which
messages are valid. Nothing here reads a database or a socket. `docs/architecture.md` has a
glossary of the words that these modules use.
"""
