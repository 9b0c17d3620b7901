"""The key to each built-in assignment, and beside it the mistakes that students make.

Each module is a valid submission: it imports nothing from scratchlm. Each text file lists edits
that break it in a known way, and `known_mistakes` applies them.
"""
