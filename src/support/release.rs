//! An engine's release number.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

/// Ordered by its numbers and `.postN`. A pre-release or local build counts as the release that it leads to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Release {
    numbers: [u32; 4],
    text: Box<str>,
}

impl Release {
    pub fn compare(&self, other: &Self) -> Ordering {
        self.numbers.cmp(&other.numbers)
    }

    pub fn is_within(&self, since: Option<&Self>, until: Option<&Self>) -> bool {
        since.is_none_or(|since| since.compare(self).is_le()) && until.is_none_or(|until| until.compare(self).is_ge())
    }
}

impl FromStr for Release {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const REMEDY: &str = "write a release such as 0.23.0";
        let text = text.trim();
        let text = text.strip_prefix(['v', 'V', 'b']).unwrap_or(text);
        if text.len() > 64 || !text.chars().all(|c| c.is_ascii_alphanumeric() || ".+-_".contains(c)) {
            return Err(REMEDY);
        }
        let leading = |text: &str| text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
        let dotted = text.split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap_or_default();
        let mut parts = dotted.split('.').map(leading);
        let major = parts.next().flatten().ok_or(REMEDY)?;
        let mut next = || parts.next().flatten().unwrap_or(0);
        let post = text.split_once(".post").and_then(|(_, post)| leading(post)).unwrap_or(0);
        Ok(Self { numbers: [major, next(), next(), post], text: text.into() })
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn orders_by_number() {
        let order = |a: &str, b: &str| a.parse::<Release>().unwrap().compare(&b.parse().unwrap());
        assert_eq!(order("0.9.2", "0.10"), Ordering::Less);
        assert_eq!(order("0.4.3.post3", "0.4.3"), Ordering::Greater);
        assert_eq!(order("v0.23.0rc1.dev4+gabc.cu128", "0.23.0"), Ordering::Equal);
        assert!("latest".parse::<Release>().is_err());
    }
}
