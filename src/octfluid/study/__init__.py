"""Lists, discovery and executors: the work that fills the store."""
