"""The order of the stages, the job folder, and what must run again."""
