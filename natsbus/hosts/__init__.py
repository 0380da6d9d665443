"""What natsbus knows of each agent host."""
