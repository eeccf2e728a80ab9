"""The work that a server does with no caller waiting: expiry, purging, indexing and summaries.

Every process on a database does this work. Each job is safe to run in several at once.
"""
