"""Triangle meshes, for any stage: normals, components, ray casting, decimation and unwrapping."""
