"""The demo federation of docker-compose.yml."""
