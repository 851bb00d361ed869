"""The Kafka protocol: reading record batches and rewriting broker addresses."""
