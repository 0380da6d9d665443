"""Serving an agent while its host runs: naming it, hearing its hooks, and waking it for its mail."""
