//! A standard, as read from its file.

#[derive(Clone, Debug)]
pub struct Check {
    pub name: String,
    /// The text that the agent gets.
    pub body: String,
}
