"""Moving conversations in and out: imports, exports and backups."""
