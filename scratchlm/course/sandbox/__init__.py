"""Running a student's code in a child process, under limits and confined by the kernel."""
