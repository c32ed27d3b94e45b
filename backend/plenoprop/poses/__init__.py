"""The poses stage: structure from motion by pycolmap, and checks on its answer and on the capture."""
