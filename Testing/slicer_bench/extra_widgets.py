"""Further stand-ins. Each `StandIn` subclass here appears in `ctk` or `slicer`, by its name, and in .ui files."""
