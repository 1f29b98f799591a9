"""What the commands do, as functions.

Each job has a module of its own, so that segmenting a scan loads nothing of the others.
"""
