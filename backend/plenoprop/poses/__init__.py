"""The cameras: solved by pycolmap, checked, and given a frame."""
