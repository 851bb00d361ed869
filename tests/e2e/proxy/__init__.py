"""The server: routing, cluster changes, shutdown and diagnostics."""
