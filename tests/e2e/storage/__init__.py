"""The files in `state_dir`."""
