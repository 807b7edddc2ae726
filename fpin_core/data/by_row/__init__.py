"""A private node's data, read so that no sample has a say in how any other is read."""
