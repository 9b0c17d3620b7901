"""The architectures: one file each, or a folder where one needs several.

They share `neural.py`, which makes a network a language model, and the files that it imports.
"""
