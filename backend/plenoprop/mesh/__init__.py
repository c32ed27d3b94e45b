"""Triangle meshes, for any stage: normals, components, ray casting, decimation, collision hulls and unwrapping."""
