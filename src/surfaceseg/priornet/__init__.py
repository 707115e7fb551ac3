"""Prior-Net: a labelled template is aligned to a scan, and a voxel network labels every structure."""
