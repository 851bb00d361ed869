"""Fakes, on loopback, of the services that cannot run on a developer's machine."""
