"""Dead letters: their contents, their delivery and the permissions that they need."""
