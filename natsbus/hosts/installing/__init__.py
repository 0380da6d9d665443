"""Registering natsbus with the hosts, and checking that it still is."""
