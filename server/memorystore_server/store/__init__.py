"""Reading and changing conversations through an engine.

The layers above get a `Store`, and change a conversation by submitting a function to its
`WriteQueue`. That function edits a `Draft`, which the queue then commits. This layer keeps heads
and logs consistent, and knows nothing of RPCs.
"""
