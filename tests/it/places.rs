//! Where a hook runs, and on whose events.
