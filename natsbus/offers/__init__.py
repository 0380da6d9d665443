"""Offers: agents that a machine's user has declared, and that run only while they have work."""
