"""Models, and training them on one client's samples."""
