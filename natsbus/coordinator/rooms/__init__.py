"""Rooms while they are served. Handlers reach them only through the gate."""
