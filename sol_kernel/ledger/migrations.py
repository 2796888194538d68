"""The ledger's formats, oldest first. Append to this list; never edit a released entry."""

MIGRATIONS = [
    """
    CREATE TABLE events (
        seq INTEGER PRIMARY KEY AUTOINCREMENT, episode TEXT NOT NULL, kind TEXT NOT NULL, version INTEGER NOT NULL,
        at REAL NOT NULL, key TEXT, data TEXT NOT NULL, hash TEXT NOT NULL
    );
    CREATE INDEX events_by_episode ON events (episode, seq);
    CREATE INDEX events_by_key ON events (key, seq) WHERE key IS NOT NULL;
    CREATE UNIQUE INDEX events_once ON events (episode, kind) WHERE kind IN ('opened', 'closed', 'shipped', 'undone');
    CREATE TRIGGER events_stay BEFORE UPDATE ON events BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;
    CREATE TRIGGER events_remain BEFORE DELETE ON events BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;

    -- Derived from the events, in the same transaction, so that listing and routing need not read them.
    CREATE TABLE episodes (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, checkout TEXT NOT NULL, line TEXT NOT NULL,
        state TEXT NOT NULL, revision INTEGER NOT NULL, summary TEXT NOT NULL
    );
    CREATE INDEX episodes_by_checkout ON episodes (checkout, number);
    CREATE INDEX episodes_by_line ON episodes (line, number);
    CREATE INDEX episodes_by_state ON episodes (state, checkout) WHERE state != 'closed';
    CREATE INDEX episodes_by_revision ON episodes (revision);

    -- What budgets count: an estimate while a call is in flight, and its cost afterwards.
    CREATE TABLE calls (
        id INTEGER PRIMARY KEY, episode TEXT NOT NULL, line TEXT NOT NULL, batch TEXT, day TEXT NOT NULL,
        usd REAL NOT NULL, flying_since REAL
    );
    CREATE INDEX calls_by_episode ON calls (episode);
    CREATE INDEX calls_by_line ON calls (line);
    CREATE INDEX calls_by_batch ON calls (batch) WHERE batch IS NOT NULL;
    CREATE INDEX calls_by_day ON calls (day)
    """,
    "CREATE TABLE parts (digest TEXT NOT NULL PRIMARY KEY, data BLOB NOT NULL)",
]
