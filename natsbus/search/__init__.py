"""The search index, which is derived from the log.

It lives in a child process with its own connection to the store, so that neither indexing nor a slow
query takes the coordinator's loop, its GIL or its memory.
The coordinator's end of it is `coordinator/search/index_process.py`.
"""
