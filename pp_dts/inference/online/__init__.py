"""The recursion round by round. A `Record` is what has been learned, and a `Cache` chooses fast."""
