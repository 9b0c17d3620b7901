"""A whole class, from the download of Canvas, Moodle or Gradescope to the gradebook."""
