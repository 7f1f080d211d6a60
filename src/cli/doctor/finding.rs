//! What one check has found.

pub enum Finding {
    Ok(String),
    Warn(String),
    Fail(String),
}

/// Each with its subject.
pub type Findings = Vec<(&'static str, Finding)>;
