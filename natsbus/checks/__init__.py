"""Finding out whether natsbus works, and if not, why."""
