"""Does a trained diffusion pay?"""
