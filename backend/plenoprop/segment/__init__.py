"""The segment stage: which pixels, and which part of space, are the prop."""
