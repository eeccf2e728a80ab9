"""The optional HTTP port: metrics, health, and the routes for an end user's own data."""
