"""Fill the store: find the scans, match them to the study's folders, and run the work."""
