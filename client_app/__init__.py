"""The ClientApp: a node bids, trains, evaluates and keeps its receipts."""

from client_app.main import app

__all__ = ["app"]
