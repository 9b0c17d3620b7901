"""What students are asked to do: exercises, their test cases, settings files and handouts.

Each built-in assignment is a module that ends with its list, `EXERCISES`.
"""
