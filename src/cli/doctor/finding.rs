//! What one check has found.

pub const REPORT_IT: &str =
    "If agy has just updated itself, upgrade agy-hookd, or report this output";

pub enum Finding {
    Ok(String),
    Warn(String),
    Fail(String),
}

/// Each with its subject.
pub type Findings = Vec<(&'static str, Finding)>;
