"""A process per home that runs short commands with the model and indexes warm. It is only a cache.

`client` and `wire` run at every command, so they import only what is built into Python.
"""
