"""What runs in the child process, beside a student's code.

The child imports this folder as the package `inside`. Nothing here needs scratchlm, so the
process holds no answer to find.
"""
