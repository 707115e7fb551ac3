"""What the two modules' panels share."""
