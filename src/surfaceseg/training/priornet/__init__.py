"""Training Prior-Net models."""
