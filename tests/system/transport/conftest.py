"""These tests use the same guarded server as those of credentials."""

from tests.system.auth.conftest import issuer, key, keys_file, server  # noqa: F401
