"""Does an agent earn, and are its intervals right?"""
