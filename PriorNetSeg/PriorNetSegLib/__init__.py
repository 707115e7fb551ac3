"""The PriorNetSeg module: a labelled template gives every structure."""
