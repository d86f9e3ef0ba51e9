"""The parts that a `Method` names: all that differs between methods, side by side.

To build in a sampler, name it in `Method`, and give it a part in `rewards.py` or `chain.py`.
"""
