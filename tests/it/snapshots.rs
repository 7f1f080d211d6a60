//! Our lock-free reader against SQLite's own.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use agy_hookd::platform::files::sibling;
use agy_hookd::sqlite::{Database, Error};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rusqlite::Connection;

pub fn seeded(cases: u32) -> ProptestConfig {
    let number = |name| {
        std::env::var(name)
            .ok()
            .map(|value| value.parse::<u32>().unwrap())
    };
    let (cases, seed) = (
        number("PROPTEST_CASES").unwrap_or(cases),
        number("PROPTEST_RNG_SEED").unwrap_or(1),
    );
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(seed.into()),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

type Rows = Vec<(i64, Vec<u8>)>;

fn rows(sql: &Connection) -> rusqlite::Result<Rows> {
    sql.prepare_cached("SELECT id, data FROM t ORDER BY id")?
        .query_map([], |row| row.try_into())?
        .collect()
}

/// The writer shares our process, which is safe while no third party relies on its record locks.
fn writer(path: &Path, page_size: u32) -> Connection {
    let sql = Connection::open(path).unwrap();
    sql.execute_batch(&format!(
        "PRAGMA page_size = {page_size}; PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; PRAGMA cache_size = 2;
         CREATE TABLE IF NOT EXISTS t (id INTEGER PRIMARY KEY, data BLOB)"
    ))
    .unwrap();
    sql
}

fn put(id: u8, size: usize, byte: u8) -> String {
    format!(
        "REPLACE INTO t VALUES ({id}, CAST(printf('%.*c', {size}, char({})) AS BLOB))",
        65 + byte % 26
    )
}

#[derive(Clone, Debug)]
enum Act {
    Sql(String),
    /// Spills frames into the log, which we read, and never commits them.
    Abandon,
    Reopen,
    Read,
}

fn act() -> impl Strategy<Value = Act> {
    prop_oneof![
        8 => (0..60_u8, prop_oneof![1..300_usize, 1..90_000_usize], any::<u8>()).prop_map(|(id, size, byte)| Act::Sql(put(id, size, byte))),
        1 => (0..60_u8).prop_map(|id| Act::Sql(format!("DELETE FROM t WHERE id > {id}"))),
        3 => prop::sample::select(&["PASSIVE", "FULL", "RESTART", "TRUNCATE"][..]).prop_map(|mode| Act::Sql(format!("PRAGMA wal_checkpoint({mode})"))),
        1 => prop::sample::select(&["VACUUM", "PRAGMA journal_size_limit = 5000", "PRAGMA wal_autocheckpoint = 3"][..]).prop_map(|sql| Act::Sql(sql.into())),
        1 => Just(Act::Abandon),
        1 => Just(Act::Reopen),
        6 => Just(Act::Read),
    ]
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn a_snapshot_equals_what_sqlite_reads(page_size in (9..=16_u32).prop_map(|bits| 1 << bits), acts in prop::collection::vec(act(), 1..50)) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("db");
        let (mut sql, mut ours, mut before) = (writer(&path, page_size), Database::tracking_changes(path.clone()), Rows::new());
        for act in acts.into_iter().chain([Act::Read]) {
            match &act {
                Act::Sql(statement) => sql.execute_batch(statement).unwrap(),
                Act::Reopen => {
                    drop(sql);
                    sql = writer(&path, page_size);
                }
                Act::Abandon | Act::Read => {
                    let truth = rows(&sql).unwrap();
                    let abandons = matches!(act, Act::Abandon);
                    sql.execute_batch(&if abandons { format!("BEGIN; {}", put(99, 400_000, 0)) } else { String::new() }).unwrap();
                    let (read, named) = ours.read_patiently(|snapshot| {
                        let named = snapshot.changes.filter(|changes| !changes.incomplete).map(|changes| changes.rowids.clone());
                        Ok((rows(snapshot.sql)?, named))
                    }).unwrap();
                    sql.execute_batch(if abandons { "ROLLBACK" } else { "" }).unwrap();
                    prop_assert!(read == truth);
                    let changed = truth.iter().filter(|row| !before.contains(row));
                    prop_assert!(named.is_none_or(|named| changed.into_iter().all(|(id, _)| named.contains(id))), "a changed row was not named");
                    before = truth;
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    /// Damage to the log can only hide commits. Damage to the main file may do anything but crash us.
    #[test]
    fn damaged_files_cause_no_panic_and_no_hang(
        in_log in any::<bool>(),
        flips in prop::collection::vec((prop_oneof![0..140_usize, 0..1_000_000_usize], 1..=255_u8), 0..6),
        cut in prop::option::of(any::<prop::sample::Index>()),
    ) {
        let folder = tempfile::tempdir().unwrap();
        let (path, copy) = (folder.path().join("db"), folder.path().join("copy"));
        let sql = writer(&path, 512);
        let mut states = Vec::new();
        for id in 0..12 {
            sql.execute_batch(&put(id, usize::from(id) * 90 + 1, id)).unwrap();
            if id == 7 {
                sql.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
            }
            states.push(rows(&sql).unwrap());
        }
        for suffix in ["", "-wal"] {
            let mut bytes = fs::read(sibling(&path, suffix)).unwrap();
            if in_log != suffix.is_empty() {
                let length = bytes.len();
                flips.iter().for_each(|(at, bits)| bytes[at % length] ^= bits);
                bytes.truncate(cut.map_or(length, |cut| cut.index(length)));
            }
            fs::write(sibling(&copy, suffix), bytes).unwrap();
        }
        let read = Database::tracking_changes(copy).read_patiently(|snapshot| rows(snapshot.sql));
        prop_assert!(!matches!(read, Err(Error::Busy(_))));
        prop_assert!(!in_log || states[7..].contains(&read.unwrap()));
    }
}

#[test]
fn no_snapshot_is_torn_under_steady_checkpoints() {
    let folder = tempfile::tempdir().unwrap();
    let (path, done) = (folder.path().join("db"), AtomicBool::new(false));
    let sql = writer(&path, 512);
    sql.execute_batch("WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 40) INSERT INTO t SELECT i, printf('%0300d', 0) FROM n").unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            let sql = sql;
            for round in (1..).take_while(|_| !done.load(Ordering::Relaxed)) {
                let mode = ["PASSIVE", "RESTART", "TRUNCATE"][round % 3];
                sql.execute_batch(&format!(
                    "UPDATE t SET data = printf('%0300d', {round}); PRAGMA wal_checkpoint({mode})"
                ))
                .unwrap();
            }
        });
        let mut ours = Database::new(path.clone());
        let versions = |snapshot: &agy_hookd::sqlite::Snapshot<'_>| {
            snapshot
                .sql
                .query_row("SELECT count(DISTINCT data) FROM t", [], |row| {
                    row.get::<_, i64>(0)
                })
        };
        let reads = std::iter::repeat_with(|| ours.read(versions))
            .filter(|read| !matches!(read, Err(Error::Busy(_) | Error::Behind)));
        let torn: Vec<_> = reads
            .take(1000)
            .filter(|read| !matches!(read, Ok(1)))
            .collect();
        done.store(true, Ordering::Relaxed);
        assert!(torn.is_empty(), "{torn:?}");
    });
}

#[test]
fn a_commit_that_a_dying_writer_never_published_can_be_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("db");
    let (sql, mut ours) = (writer(&path, 512), Database::new(path.clone()));
    let index = fs::read(sibling(&path, "-shm")).unwrap();
    sql.execute_batch(&put(1, 10, 0)).unwrap();
    assert_eq!(ours.read(|snapshot| rows(snapshot.sql)).unwrap()[0].0, 1);
    // The index as it was before that commit: the next writer starts at the same frame.
    std::os::unix::fs::FileExt::write_all_at(
        &fs::File::options()
            .write(true)
            .open(sibling(&path, "-shm"))
            .unwrap(),
        &index,
        0,
    )
    .unwrap();
    sql.execute_batch(&put(2, 10, 0)).unwrap();
    assert_eq!(
        ours.read(|snapshot| rows(snapshot.sql))
            .unwrap()
            .iter()
            .map(|row| row.0)
            .collect::<Vec<_>>(),
        [2]
    );
}

#[test]
fn a_log_that_comes_and_goes_right_after_a_close_makes_the_changes_incomplete() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("db");
    let mut ours = Database::tracking_changes(path.clone());
    // Most rounds fit in one tick of the clock.
    for round in 0..20 {
        let sql = writer(&path, 512);
        sql.execute_batch(&put(1, 10, round)).unwrap();
        ours.read_patiently(|_| Ok(())).unwrap();
        drop(sql);
        writer(&path, 512)
            .execute_batch(&put(2, 10, round))
            .unwrap();
        assert!(
            ours.read_patiently(|snapshot| Ok(snapshot.changes.unwrap().incomplete))
                .unwrap()
        );
    }
}

#[test]
fn a_connection_reads_the_file_in_its_own_format_and_keeps_our_limits() {
    for (encoding, page_size) in [("UTF-8", 4096), ("UTF-8", 32768), ("UTF-16le", 512)] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("db");
        let schema = format!(
            "PRAGMA encoding = '{encoding}'; PRAGMA page_size = {page_size};
             CREATE TABLE t (word); INSERT INTO t VALUES ('größer'); CREATE VIEW v AS SELECT * FROM t"
        );
        Connection::open(&path)
            .and_then(|sql| sql.execute_batch(&schema))
            .unwrap();

        let mut ours = Database::new(path);
        let mut text = |query: &str| {
            ours.read_patiently(|snapshot| snapshot.sql.query_one(query, [], |row| row.get(0)))
                .map_err(|error| error.to_string())
        };
        assert_eq!(text("SELECT word FROM t"), Ok("größer".to_owned()));
        let cache_kib = text("SELECT CAST(-cache_size AS TEXT) FROM pragma_cache_size");
        assert_eq!(cache_kib, Ok("128".to_owned()));
        let refusal = text("SELECT word FROM v").unwrap_err();
        assert!(refusal.contains("view"), "{refusal}");
    }
}
