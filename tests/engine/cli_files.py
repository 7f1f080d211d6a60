"""The summaries row and the presence lock, which agy writes and the SDK does not."""

import contextlib
import fcntl
import sqlite3
from datetime import UTC, datetime
from pathlib import Path


class Conversation:
    def __init__(self, data: Path, name: str) -> None:
        self.id = name
        self.store = data / "conversations" / f"{self.id}.db"
        for folder in ("conversations", "presence"):
            (data / folder).mkdir(parents=True, exist_ok=True)
        self.lock = (data / "presence" / f"{self.id}.lock").open("w")
        fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        self.summaries = sqlite3.connect(
            data / "conversation_summaries.db", isolation_level=None, timeout=0
        )
        self.summaries.executescript(
            """PRAGMA journal_mode = WAL;
            CREATE TABLE IF NOT EXISTS conversation_summaries (
                conversation_id text PRIMARY KEY, status text,
                step_count integer DEFAULT 0, last_modified_time datetime)"""
        )

    def last_step(self) -> tuple[int, int, int]:
        """Its index, type and status, as far as the engine has written."""
        query = "SELECT idx, step_type, status FROM steps ORDER BY idx DESC"
        try:
            store = sqlite3.connect(f"{self.store.as_uri()}?mode=ro", uri=True)
            with contextlib.closing(store):
                return store.execute(query).fetchone() or (-1, 0, 0)
        except sqlite3.OperationalError:
            return (-1, 0, 0)

    def files(self) -> dict[Path, bytes]:
        """The store and its log, as a kill would leave them now."""
        log = self.store.with_suffix(".db-wal")
        return {path: path.read_bytes() for path in (self.store, log)}

    def start_turn(self) -> None:
        self.summaries.execute(
            """INSERT INTO conversation_summaries (conversation_id, status)
            VALUES (?, 'CASCADE_RUN_STATUS_RUNNING')
            ON CONFLICT DO UPDATE SET status = excluded.status""",
            [self.id],
        )

    def end_turn(self) -> None:
        now = datetime.now(UTC).isoformat(" ")
        self.summaries.execute(
            """UPDATE conversation_summaries SET status = 'CASCADE_RUN_STATUS_IDLE',
            step_count = ?, last_modified_time = ? WHERE conversation_id = ?""",
            [self.last_step()[0] + 1, now, self.id],
        )

    def close(self) -> None:
        self.summaries.close()
        self.lock.close()
