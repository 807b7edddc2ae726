"""What the server and the nodes share."""
