"""Do the paper's experiments and claims hold?"""
