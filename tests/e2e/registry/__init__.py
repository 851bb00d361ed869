"""Schema lookups in remote registries and in a schema directory."""
