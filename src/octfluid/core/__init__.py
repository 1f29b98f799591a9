"""Values that check themselves, and the few tools that every other room uses."""
