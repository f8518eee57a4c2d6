"""The store's tables, and how a file comes to have them.

A released migration never changes: a new format is a new migration, and one more in `VERSION`.
"""

import sqlite3

from sqlite_utils import Database, Migrations

from ssetape.store.files import APPLICATION_ID

migrations = Migrations("ssetape")


@migrations()
def version_1(db: Database) -> None:
    # Small columns come first, so that a query on them never reads past a long answer.
    names = "request_id message_id started_at tag method host path ending outcome dialect model stop_reason"
    counts = "status broken retry_of bytes event_count input_tokens output_tokens"
    times = "first_byte_ms first_token_ms longest_gap_ms duration_ms"
    texts = "repeat_key injected last_event sparkline verdict error usage findings tool_calls text reasoning"
    recordings = db.table("recordings")
    columns = {"id": int} | {
        name: kind
        for group, kind in ((names, str), (counts, int), (times, float), (texts, str))
        for name in group.split()
    }
    # AUTOINCREMENT keeps an id from ever naming a second recording after a prune.
    db.execute(db.create_table_sql("recordings", columns, pk="id").replace("PRIMARY KEY", "PRIMARY KEY AUTOINCREMENT"))
    for column in ("request_id", "message_id", "repeat_key", "started_at"):
        recordings.create_index([column])
    db.execute("CREATE INDEX broken_recordings ON recordings (id) WHERE broken")
    db.execute("CREATE INDEX open_recordings ON recordings (id) WHERE ending = 'open'")
    db.table("exchanges").create({"recording_id": int, "recorder": str, "details": str}, pk="recording_id")
    db.table("segments").create({"recording_id": int, "first_seq": int, "marks": str, "data": bytes})
    db.table("segments").create_index(["recording_id", "first_seq"], unique=True)
    db.create_view(
        "chunks",
        """SELECT recording_id, first_seq + mark.key AS seq, json_extract(mark.value, '$[0]') / 1000.0 AS t_ms,
        coalesce(substr(data, json_extract(mark.value, '$[1]') - json_extract(mark.value, '$[2]') + 1,
        json_extract(mark.value, '$[2]')), x'') AS data FROM segments, json_each(marks) AS mark""",
    )
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute("PRAGMA user_version = 1")


def upgrade(connection: sqlite3.Connection) -> None:
    """Bring a new or older store up to date. The caller holds the folder's lock."""
    connection.execute("PRAGMA page_size = 16384")
    connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
    db = Database(connection, execute_plugins=False)
    migrations.apply(db)
    db.enable_wal()
