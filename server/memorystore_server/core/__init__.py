"""The rules of the API. Nothing here knows gRPC or SQL."""
