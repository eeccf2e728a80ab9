"""OVERFLOW_SUMMARIZE: the server's model writes summaries in the background."""

from memorystore_server.background.summarizer.worker import Summarizer

__all__ = ["Summarizer"]
