"""Finding the nodes, asking them, and matching their answers."""
