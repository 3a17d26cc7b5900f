//! Patches: how they are built, refused, tested, printed and applied.

mod apply;
mod diff;
mod refusals;
