//! Standards that reach further than one project's `check`: copied from a team, named in a config,
//! and told to a working agent.

mod briefing;
mod dirs;
mod hosts;
mod sources;
