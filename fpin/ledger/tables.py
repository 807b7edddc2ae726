"""The ledger's format. A change needs a new version and a migration from every earlier one."""

VERSION = 1

_BY_ROUND_AND_ACCOUNT = "PRIMARY KEY (round, account)) WITHOUT ROWID"
_BOOKS = {
    "facts": "(name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "settings": "(number INTEGER PRIMARY KEY, json TEXT NOT NULL)",
    "accounts": "(account TEXT PRIMARY KEY, label TEXT NOT NULL)",
    "auctions": """(round INTEGER PRIMARY KEY, seats INTEGER NOT NULL, pricing TEXT NOT NULL,
        theta REAL NOT NULL, bids_count INTEGER NOT NULL, available INTEGER)""",
    "bids": f"""(round INTEGER REFERENCES auctions, account TEXT, bid INTEGER NOT NULL,
        samples INTEGER NOT NULL, score REAL NOT NULL, ceiling INTEGER NOT NULL,
        standing TEXT NOT NULL, {_BY_ROUND_AND_ACCOUNT}""",
    "awards": f"""(round INTEGER, account TEXT, bid INTEGER NOT NULL, reserved INTEGER NOT NULL,
        trial INTEGER NOT NULL, FOREIGN KEY (round, account) REFERENCES bids,
        {_BY_ROUND_AND_ACCOUNT}""",
    "payments": f"""(round INTEGER, account TEXT, amount INTEGER NOT NULL CHECK (amount >= 0),
        failure TEXT, weight REAL, noise_score REAL, utility REAL,
        CHECK (failure IS NULL OR amount = 0), FOREIGN KEY (round, account) REFERENCES awards,
        {_BY_ROUND_AND_ACCOUNT}""",
    "estimates": f"(round INTEGER, account TEXT, noise REAL NOT NULL, {_BY_ROUND_AND_ACCOUNT}",
    "rounds": """(round INTEGER PRIMARY KEY, model TEXT NOT NULL, model_sha256 TEXT NOT NULL,
        spent INTEGER NOT NULL, accuracy REAL, loss REAL)""",
}

STATEMENTS = [
    *(f"CREATE TABLE {name} {columns}" for name, columns in _BOOKS.items()),
    *(
        f"CREATE TRIGGER {name}_no_{change} BEFORE {change} ON {name} "
        "BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END"
        for name in _BOOKS
        for change in ("update", "delete")
    ),
    "CREATE INDEX payments_by_account ON payments (account, round)",
    # The policy's memory is no part of the books, so only the latest is kept.
    "CREATE TABLE checkpoint (only INTEGER PRIMARY KEY CHECK (only = 1), state BLOB NOT NULL)",
    f"PRAGMA user_version = {VERSION}",
]
