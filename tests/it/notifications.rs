//! Notifications follow the state of their conversations.
