"""The agent that an application calls: its choices, its arguments and its file."""
