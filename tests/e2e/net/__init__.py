"""TLS, SASL and ACLs through the proxy."""
