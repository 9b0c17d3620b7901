"""Running a student's code in a child process, under limits."""
