//! Reads the part of a conversation's store that the tracker has selected.
//!
//! Every query walks an index or one page of steps, so the cost does not grow with the store.

use jiff::SignedDuration;
use rusqlite::{Connection, Result};

use super::news::{self, Origin};
use super::step::{self, Head};
use super::{execution, facts};
use crate::tracker::observation::{PAGE, Selection, Step, StoreView};

const MAKING: SignedDuration = SignedDuration::from_secs(2);

pub fn read(
    sql: &Connection,
    id: &str,
    selection: &Selection,
    origin: &Origin,
) -> Result<StoreView> {
    match read_tables(sql, id, selection, origin) {
        Err(_) if is_being_made(sql, origin)? => Ok(StoreView::default()),
        result => result,
    }
}

/// agy makes a store's tables one by one. In an old store, a missing table is a change of format.
fn is_being_made(sql: &Connection, origin: &Origin) -> Result<bool> {
    let count =
        |tables: &str| highest(sql, &format!("SELECT count(*) FROM sqlite_schema {tables}"));
    let is_young = origin
        .born
        .is_some_and(|born| origin.now.duration_since(born) < MAKING);
    let lacks_one = count("WHERE name IN ('steps', 'executor_metadata')")? < Some(2);
    Ok(count("")? == Some(0) || (is_young && lacks_one))
}

fn read_tables(
    sql: &Connection,
    id: &str,
    selection: &Selection,
    origin: &Origin,
) -> Result<StoreView> {
    let last_step = highest(sql, "SELECT max(idx) FROM steps")?;
    let end = last_step.map_or(0, |last| last.saturating_add(1));
    let news = news::find(sql, selection, end, origin)?;
    let from = selection.from.unwrap_or(news.read_from);

    let mut heads = Vec::new();
    for &at in &selection.also {
        heads.extend(Head::oldest(sql, at..at.saturating_add(1), 1)?);
    }
    let new_heads = Head::oldest(sql, from..end, PAGE)?;
    let page_end = new_heads.last().map_or(from, |it| it.at.saturating_add(1));
    heads.extend(new_heads);
    let read_step = |head| {
        Ok(Step {
            share: facts::share(sql, id, head)?,
            ..step::read(sql, head)?
        })
    };

    let first = selection.also.first().copied().unwrap_or(from);
    let last_execution = highest(sql, "SELECT max(idx) FROM executor_metadata")?;
    let is_first_read = selection.mark.step.is_none();
    Ok(StoreView {
        steps: heads.into_iter().map(read_step).collect::<Result<_>>()?,
        executions: execution::read(sql, selection.after_execution, first..end, last_execution)?,
        page: from..page_end,
        end,
        last_execution,
        news: news.first,
        told_until: match is_first_read {
            true => step::created(sql, news.first - 1)?,
            false => None,
        },
    })
}

fn highest(sql: &Connection, query: &str) -> Result<Option<i64>> {
    sql.prepare_cached(query)?.query_row([], |row| row.get(0))
}
