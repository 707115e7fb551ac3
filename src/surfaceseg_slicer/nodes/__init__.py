"""From MRML nodes to the library's arrays, and back."""
