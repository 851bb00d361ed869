"""How each supported client library behaves when the proxy rejects a batch."""
