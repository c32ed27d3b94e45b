"""The Plenoxel field: its grid, training, rendering and checkpoints."""
