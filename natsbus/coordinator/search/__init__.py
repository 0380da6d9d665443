"""The coordinator's end of the search index."""
