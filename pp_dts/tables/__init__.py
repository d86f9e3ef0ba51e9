"""Tables in memory: their labels, their columns, and how raw columns become a context."""
