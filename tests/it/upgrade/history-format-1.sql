-- A history in format 1. Every later release must open it whole, so this file never changes.
PRAGMA user_version = 1;
CREATE TABLE events (id INTEGER PRIMARY KEY, event TEXT NOT NULL);
CREATE TABLE runs (event_id INTEGER NOT NULL, hook TEXT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (event_id, hook)) WITHOUT ROWID;
CREATE TABLE pairs (data_dir BLOB NOT NULL, conversation_id TEXT NOT NULL, state TEXT NOT NULL, PRIMARY KEY (data_dir, conversation_id)) WITHOUT ROWID;
INSERT INTO events VALUES (1767225600000000, '{"v":1,"event":"turn_start","reason":null,"conversation_id":"old","time":"2026-01-01T00:00:00.000000Z"}');
INSERT INTO runs VALUES (1767225600000000, 'notify', '{"hook":"notify","outcome":"failed","why":"exit code 3","duration_ms":4}');
INSERT INTO pairs VALUES (x'', 'old', '{
  "session": {
    "process": {"pid": 1, "ticks": 123456789, "started": null, "cwd": null, "tty": null, "tmux_pane": null, "tmux_socket": null, "nested": false},
    "since": {"wall": "2026-01-01T00:00:00Z", "steady": 5000000}
  },
  "process": {
    "pid": 1, "ticks": 123456789, "started": "2026-01-01T00:00:00Z", "cwd": {"Unix": [47]}, "tty": {"Unix": [47, 116]},
    "tmux_pane": "%1", "tmux_socket": {"Unix": [47, 115]}, "nested": false
  },
  "held": true,
  "row": {
    "status": "Running", "progress": {"steps": 5, "modified": "2026-01-01T00:00:02Z"}, "background": true,
    "title": "Old", "parent": null, "workspaces": [{"Unix": [47, 119]}]
  },
  "rest": {"steps": 2, "modified": "2026-01-01T00:00:00Z"},
  "stale": false,
  "cursor": {"floor": 1, "counted": null, "unsure": false, "after_run": 0, "spent": 2, "anchor": [{"step": 0, "created": "2026-01-01T00:00:00Z"}, 1]},
  "turns": [{
    "since": {"wall": "2026-01-01T00:00:01Z", "steady": 6000000},
    "steps_at_start": 2,
    "high": {"steps": 5, "modified": "2026-01-01T00:00:02Z"},
    "dialog": {"step": 4, "is_question": false, "since": {"wall": "2026-01-01T00:00:02Z", "steady": 7000000}, "call": {"tool": "run_command", "detail": "ls"}},
    "begun_by_store": false,
    "refilled": false
  }]
}');
