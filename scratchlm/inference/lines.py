from scratchlm.inference.generation import generate_lines as generate_lines  # MOVED
