"""The ServerApp: settings in, strategy run, run folder out."""

from typing import TYPE_CHECKING

from fpin_core.base.lazy import on_first_use

if TYPE_CHECKING:
    from server_app.main import app
    from server_app.run import federation_run

__all__ = ["app", "federation_run"]
__getattr__ = on_first_use(__name__, {"app": "server_app.main", "federation_run": "server_app.run"})
