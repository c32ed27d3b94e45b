"""A job's public files, in the world frame."""
