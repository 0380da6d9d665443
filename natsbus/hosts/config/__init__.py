"""Changing a host's configuration files, and leaving the rest of them as it is."""
