"""The `scan`, `replay` and `doctor` commands, on real Kafka."""
