"""The CNN + CRF method: presegmentation, columns, networks, result."""
