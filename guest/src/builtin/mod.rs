//! The builtin agent.
