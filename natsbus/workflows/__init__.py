"""Repeating operations: page by page, site by site, or until something happens."""
