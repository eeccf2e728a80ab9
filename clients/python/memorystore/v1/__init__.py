"""The generated messages and stubs of the `memorystore.v1` API."""
