"""Files in and out. This package sees only arrays and tables."""
