"""How do other samplers do, and do the checks catch a fault?"""
