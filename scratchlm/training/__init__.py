"""The one trainer, with its schedules, checkpoints and recipes."""
