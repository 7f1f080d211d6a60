//! agy's tables in memory. Making them costs as much as a life, so they are emptied and used again.

use std::cell::RefCell;
use std::ops::Deref;

use agy_hookd::fake_agy::{STORE_SCHEMA, SUMMARIES_SCHEMA};
use rusqlite::Connection;

thread_local! {
    static SPARE: RefCell<Vec<Connection>> = const { RefCell::new(Vec::new()) };
}

/// All its writes are one transaction, which is rolled back when it is dropped.
pub struct Database(Option<Connection>);

impl Database {
    pub fn empty() -> Self {
        let sql = SPARE.with_borrow_mut(Vec::pop).unwrap_or_else(create);
        sql.execute_batch("BEGIN").unwrap();
        Self(Some(sql))
    }
}

fn create() -> Connection {
    let sql = Connection::open_in_memory().unwrap();
    sql.set_prepared_statement_cache_capacity(64);
    sql.execute_batch(SUMMARIES_SCHEMA).unwrap();
    sql.execute_batch(&STORE_SCHEMA.replace("32768", "4096"))
        .unwrap();
    sql
}

impl Deref for Database {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.0.as_ref().unwrap()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let sql = self.0.take().unwrap();
        sql.execute_batch("ROLLBACK").unwrap();
        SPARE.with_borrow_mut(|spare| spare.push(sql));
    }
}
