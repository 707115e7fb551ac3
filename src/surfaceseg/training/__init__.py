"""Data sets, augmentation, the training loop and evaluation."""
