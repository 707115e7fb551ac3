"""Everything read from or written to disk. File conventions such as LPS are converted here and nowhere else."""
