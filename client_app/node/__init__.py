"""`fpin node`: a Flower node that runs only what its owner has installed or approved."""
