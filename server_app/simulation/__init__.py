"""The server's side of a simulation. The clients are in `client_app/simulation/`."""
