"""The radiance field (Plenoxels, Fridovich-Keil et al. 2022): its grid, training, rendering and checkpoints."""
