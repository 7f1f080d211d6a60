//! What happened while nobody was watching.
