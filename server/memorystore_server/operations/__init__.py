"""What each RPC does, whichever protocol carried it.

An operation is an async function that takes the `Store`, the `Caller` and the protobuf request. It
returns the response or, for a streaming RPC, yields responses. It reports a failure by raising
`StoreError`. `registry.py` maps each RPC's name to its operation.
"""
