"""One function for each operation: commit a rule or read, and say what to do next."""
