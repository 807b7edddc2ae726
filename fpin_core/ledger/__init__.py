"""The books: every bid, award and payment of a run, in SQLite."""
