//! The settings of a connection that reads another program's database.

use rusqlite::Connection;
use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;

use super::vfs;

/// Enough for every query on one database to stay prepared.
const PREPARED_QUERIES: usize = 32;
/// The largest value that a query may load, in bytes. A larger one is read in parts, as a blob.
const MAX_VALUE: i32 = 2 << 20;
/// The cache is emptied after each read, so it need only hold the paths from a query's roots to its leaves.
const CACHE_KIB: i32 = 128;

/// A connection to the view that is lent.
pub fn open() -> rusqlite::Result<Connection> {
    let connection = vfs::connect()?;
    connection.set_prepared_statement_cache_capacity(PREPARED_QUERIES);
    // The schema comes from outside, so it may not run code or claim memory.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE)?;
    connection.pragma_update(None, "cell_size_check", true)?;
    connection.pragma_update(None, "temp_store", "MEMORY")?;
    connection.pragma_update(None, "cache_size", -CACHE_KIB)?;
    Ok(connection)
}
