"""The network in and out: credentials, gRPC, HTTP, and errors as statuses."""
