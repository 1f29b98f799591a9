"""What is read out of the store: the summary, follow-up over visits, agreement with graders."""
