"""What does a round cost? Run these on a quiet machine."""
