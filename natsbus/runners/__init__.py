"""Members with no window, for which a program answers."""
