"""What happens to one ray, sample, voxel or texel. Plain functions, which each driver compiles for its device."""
