"""Erasing what was deleted or redacted."""
