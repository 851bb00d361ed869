"""The current binary reads what version 1 stored. See tests/fixtures/v1/README.md."""
