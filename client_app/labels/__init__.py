"""Finding the labels that look wrong, and taking the owner's corrections."""
