"""What `course run` does with a student's functions: a small model for each built-in assignment.

These files are sent to the sandbox as text, so they import nothing from scratchlm. Each has
`main(yours, text, steps, rng)`, where `yours` holds the functions, and yields results to print.
"""
