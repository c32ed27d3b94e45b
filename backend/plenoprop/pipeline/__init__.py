"""A job: its stages in order (`reconstruction`), their cache, its frames, and the publishing of its result."""
