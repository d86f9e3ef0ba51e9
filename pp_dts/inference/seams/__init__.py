"""The parts that a `Method` names: all that differs between methods, side by side."""
