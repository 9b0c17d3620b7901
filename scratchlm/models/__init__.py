"""The architectures: one file each, or a folder where one needs several.

`base.py`, `neural.py` and `context.py` hold what they share.
"""
