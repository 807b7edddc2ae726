"""What `import fpin` offers a notebook. The commands call the same functions."""
