"""The graders' local server and its page, and what a reading centre does with their readings."""
