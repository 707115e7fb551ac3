"""What the Slicer modules share. Importing this package imports neither Slicer nor torch."""
