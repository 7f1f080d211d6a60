//! The check of the user service.

use anyhow::Result;

use super::finding::Finding::{self, Fail, Ok as Fine, Warn};
use crate::platform::service::{self, Condition};

pub fn service() -> Result<Finding> {
    let condition = service::condition()?;
    Ok(match condition {
        Condition::Running => Fine(condition.describe()),
        Condition::NotInstalled | Condition::NoManager => Warn(condition.describe()),
        Condition::Stopped(_) => Fail(condition.describe()),
    })
}
