"""What the server and the nodes send each other."""
