"""What is assumed: the prior, its links, the reward families, the history and the program."""
