"""The study on disk: scans by content, automatic results, graders' readings and migrations.

A scan's folder holds two kinds of file. Its *history*, in `automatic/` and `readings/`, is only
ever added to. Everything else shows the *final result*, and is made again from the history
whenever that changes.
"""
