"""The ServerApp: settings in, strategy run, run folder out."""

from server_app.main import app
from server_app.run import federation_run

__all__ = ["app", "federation_run"]
