"""The SurfaceSegCRF module: a point or a box gives a surface."""
