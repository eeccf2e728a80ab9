"""The gRPC port, which serves every RPC of the contract."""
