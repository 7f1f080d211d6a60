-- A history in format 2, which goes with journal-format-1.sql. This file never changes.
PRAGMA user_version = 2;
CREATE TABLE events (id INTEGER PRIMARY KEY, event TEXT NOT NULL);
INSERT INTO "events" VALUES(1798565067418939,'{"v":1,"event":"conversation_open","reason":null,"conversation_id":"waits","parent_id":null,"title":null,"step_count":null,"workspace":"{HOME}","project":"home","time":"{THEN}:27.418569Z","duration_ms":null,"duration":null,"background":null,"tool":null,"detail":null,"pid":22027,"tty":null,"tmux_pane":null,"tmux_socket":null,"nested":false,"host":"{HOST}","data_dir":"{HOME}/.gemini/antigravity-cli","transcript":"{HOME}/.gemini/antigravity-cli/brain/waits/.system_generated/logs/transcript_full.jsonl","late":false,"needs_review":null,"message":null}');
INSERT INTO "events" VALUES(1798565067498220,'{"v":1,"event":"turn_start","reason":null,"conversation_id":"waits","parent_id":null,"title":null,"step_count":0,"workspace":"/w/app","project":"app","time":"{THEN}:27.498077Z","duration_ms":null,"duration":null,"background":null,"tool":null,"detail":null,"pid":22027,"tty":null,"tmux_pane":null,"tmux_socket":null,"nested":false,"host":"{HOST}","data_dir":"{HOME}/.gemini/antigravity-cli","transcript":"{HOME}/.gemini/antigravity-cli/brain/waits/.system_generated/logs/transcript_full.jsonl","late":false,"needs_review":null,"message":null}');
INSERT INTO "events" VALUES(1798565067498366,'{"v":1,"event":"waiting","reason":"permission","conversation_id":"waits","parent_id":null,"title":null,"step_count":3,"workspace":"/w/app","project":"app","time":"{THEN}:27.498078Z","duration_ms":null,"duration":null,"background":null,"tool":"run_command","detail":"ls","pid":22027,"tty":null,"tmux_pane":null,"tmux_socket":null,"nested":false,"host":"{HOST}","data_dir":"{HOME}/.gemini/antigravity-cli","transcript":"{HOME}/.gemini/antigravity-cli/brain/waits/.system_generated/logs/transcript_full.jsonl","late":false,"needs_review":null,"message":null}');
INSERT INTO "events" VALUES(1798565067538950,'{"v":1,"event":"turn_start","reason":null,"conversation_id":"ended","parent_id":null,"title":null,"step_count":0,"workspace":"/w/app","project":"app","time":"{THEN}:27.538894Z","duration_ms":null,"duration":null,"background":null,"tool":null,"detail":null,"pid":null,"tty":null,"tmux_pane":null,"tmux_socket":null,"nested":false,"host":"{HOST}","data_dir":"{HOME}/.gemini/antigravity-cli","transcript":"{HOME}/.gemini/antigravity-cli/brain/ended/.system_generated/logs/transcript_full.jsonl","late":false,"needs_review":null,"message":null}');
INSERT INTO "events" VALUES(1798565067565818,'{"v":1,"event":"turn_end","reason":"error","conversation_id":"ended","parent_id":null,"title":null,"step_count":2,"workspace":"/w/app","project":"app","time":"{THEN}:27.565783Z","duration_ms":31,"duration":"31ms","background":false,"tool":null,"detail":"The model is overloaded","pid":null,"tty":null,"tmux_pane":null,"tmux_socket":null,"nested":false,"host":"{HOST}","data_dir":"{HOME}/.gemini/antigravity-cli","transcript":"{HOME}/.gemini/antigravity-cli/brain/ended/.system_generated/logs/transcript_full.jsonl","late":false,"needs_review":false,"message":null}');
CREATE TABLE pairs (data_dir BLOB NOT NULL, conversation_id TEXT NOT NULL, state TEXT NOT NULL,
        PRIMARY KEY (data_dir, conversation_id)) WITHOUT ROWID;
CREATE TABLE runs (event_id INTEGER NOT NULL, hook TEXT NOT NULL, record TEXT NOT NULL,
        PRIMARY KEY (event_id, hook)) WITHOUT ROWID;
INSERT INTO "runs" VALUES(1798565067418939,'recorder','{"hook":"recorder","outcome":"ok","why":null,"duration_ms":70}');
INSERT INTO "runs" VALUES(1798565067498220,'recorder','{"hook":"recorder","outcome":"ok","why":null,"duration_ms":14}');
INSERT INTO "runs" VALUES(1798565067498366,'nag','{"hook":"nag","outcome":"pending","why":null,"duration_ms":null}');
INSERT INTO "runs" VALUES(1798565067498366,'recorder','{"hook":"recorder","outcome":"ok","why":null,"duration_ms":27}');
INSERT INTO "runs" VALUES(1798565067538950,'recorder','{"hook":"recorder","outcome":"ok","why":null,"duration_ms":7}');
INSERT INTO "runs" VALUES(1798565067565818,'bad','{"hook":"bad","outcome":"failed","why":"exit code 1","duration_ms":18}');
INSERT INTO "runs" VALUES(1798565067565818,'later','{"hook":"later","outcome":"pending","why":null,"duration_ms":null}');
INSERT INTO "runs" VALUES(1798565067565818,'recorder','{"hook":"recorder","outcome":"ok","why":null,"duration_ms":9}');
CREATE TABLE skip_lists (id INTEGER PRIMARY KEY, records TEXT NOT NULL);
INSERT INTO "skip_lists" VALUES(5172916675362383182,'[{"hook":"nag","outcome":"skipped","why":"on","duration_ms":null,"wanted":"waiting"},{"hook":"later","outcome":"skipped","why":"on","duration_ms":null,"wanted":"turn_end:error"},{"hook":"bad","outcome":"skipped","why":"on","duration_ms":null,"wanted":"turn_end:error"}]');
INSERT INTO "skip_lists" VALUES(8366076197602940977,'[{"hook":"nag","outcome":"skipped","why":"on","duration_ms":null,"wanted":"waiting"}]');
INSERT INTO "skip_lists" VALUES(8776032501586434346,'[{"hook":"later","outcome":"skipped","why":"on","duration_ms":null,"wanted":"turn_end:error"},{"hook":"bad","outcome":"skipped","why":"on","duration_ms":null,"wanted":"turn_end:error"}]');
CREATE TABLE skipped (event_id INTEGER PRIMARY KEY, list INTEGER NOT NULL);
INSERT INTO "skipped" VALUES(1798565067418939,5172916675362383182);
INSERT INTO "skipped" VALUES(1798565067498220,5172916675362383182);
INSERT INTO "skipped" VALUES(1798565067498366,8776032501586434346);
INSERT INTO "skipped" VALUES(1798565067538950,5172916675362383182);
INSERT INTO "skipped" VALUES(1798565067565818,8366076197602940977);
