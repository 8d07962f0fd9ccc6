//! A mistake in a file, and how it is shown.

use std::fmt;

use super::secrecy::without_pem;
use crate::support::text::printable;

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    /// The file, flag or variable.
    pub origin: String,
    /// Line and column, from 1.
    pub position: Option<(usize, usize)>,
    /// The line's text, unless it may hold a secret.
    pub source: Option<String>,
    pub problem: String,
    pub remedy: String,
}

impl Diagnostic {
    pub fn new(origin: impl fmt::Display, problem: impl fmt::Display, remedy: impl fmt::Display) -> Self {
        let problem = without_pem(problem.to_string());
        Self { origin: origin.to_string(), position: None, source: None, problem, remedy: remedy.to_string() }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.origin))?;
        if let Some((line, column)) = self.position {
            write!(f, ":{line}:{column}")?;
        }
        write!(f, ": {}", printable(&self.problem))?;
        if let (Some((line, column)), Some(source)) = (self.position, &self.source) {
            let before: String = source.chars().take(column.saturating_sub(1)).collect();
            let indent = " ".repeat(printable(&before).chars().count());
            write!(f, "\n{line:>5} | {}\n      | {indent}^", printable(source))?;
        }
        write!(f, "\n      = help: {}", printable(&self.remedy))
    }
}

/// Every mistake found in one run; never empty.
#[derive(Debug, PartialEq)]
pub struct Mistakes(pub Vec<Diagnostic>);

impl Mistakes {
    pub fn check(mut found: Vec<Diagnostic>) -> Result<(), Self> {
        found.sort_by(|a, b| (&a.origin, a.position).cmp(&(&b.origin, b.position)));
        found.dedup();
        if found.is_empty() { Ok(()) } else { Err(Self(found)) }
    }
}

impl std::error::Error for Mistakes {}

impl fmt::Display for Mistakes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\nerror: "))
    }
}
