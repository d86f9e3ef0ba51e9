"""What can be learned from a real log, and said of a policy?"""
