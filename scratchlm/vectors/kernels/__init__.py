"""The hot loops of training. A test holds their update equal to the readable layers' gradient.

Kernels check no bounds. Their ids come from a `Corpus`, which has checked them.
"""
