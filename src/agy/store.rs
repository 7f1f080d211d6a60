//! Reads the part of a conversation's store that the tracker has selected.
//!
//! Every query walks an index or one page of steps, so the cost does not grow with the store.

use rusqlite::{Connection, Result};

use super::news::{self, Origin};
use super::step::{self, Head};
use super::{execution, facts};
use crate::observation::{PAGE, Selection, Step, StoreView};

pub fn read(
    sql: &Connection,
    id: &str,
    selection: &Selection,
    origin: &Origin,
) -> Result<StoreView> {
    let last_step = match highest(sql, "SELECT max(idx) FROM steps") {
        // agy is still making its tables.
        Err(_) if !sql.prepare("SELECT 1 FROM sqlite_schema")?.exists([])? => {
            return Ok(StoreView::default());
        }
        result => result?,
    };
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
