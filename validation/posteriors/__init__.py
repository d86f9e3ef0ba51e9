"""Are the fast posteriors right, and is the reference?"""
