"""The files in deploy/, checked by their own tools as far as that needs no container engine."""
