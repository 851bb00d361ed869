"""Fault injection: no invalid record is stored and no acknowledged record is lost."""
