"""Policy settings, and the example configurations."""
