"""Which batches the proxy accepts or rejects, and what validation costs."""
