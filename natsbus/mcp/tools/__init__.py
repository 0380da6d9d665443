"""The native tools. Importing a module here offers its tools."""
