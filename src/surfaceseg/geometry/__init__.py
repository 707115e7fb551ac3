"""Volumes, meshes and what is computed from them alone. Knows no network and no file."""
