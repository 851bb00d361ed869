"""Schema formats, framings, rules and compatibility."""
