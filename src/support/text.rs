//! Helpers for messages that quote text from users or from scraped pages.

const LONGEST_QUOTE: usize = 300;

/// Escapes control characters, so that the text cannot steer a terminal or forge a log line.
pub fn printable(text: &str) -> String {
    let is_bidi_override = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || is_bidi_override(c) { out.extend(c.escape_default()) } else { out.push(c) }
    }
    out
}

/// The start of `text`, made printable.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(LONGEST_QUOTE) {
        Some((end, _)) => printable(&text[..end]) + "...",
        None => printable(text),
    }
}

/// The candidate that is most like `word`, if any is like it at all.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (likeness(&word, &candidate.to_lowercase()), candidate))
        .filter(|(likeness, _)| *likeness >= 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// The candidate that is most like the metric name `name`, where `ttft` may stand for `time_to_first_token`.
pub fn closest_name<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<(f64, &'a str)> {
    let words: Vec<&str> = name.split(['_', ':']).collect();
    let spelled_out = |word: &str| {
        let spells = |run: &&[&str]| run.iter().filter_map(|each| each.chars().next()).eq(word.chars());
        (word.len() >= 3)
            .then(|| words.windows(word.len()).find(spells))
            .flatten()
            .map_or(word.to_owned(), |run| run.join("_"))
    };
    let scored = |candidate: &'a str| {
        let expanded: Vec<String> = candidate.split(['_', ':']).map(spelled_out).collect();
        (likeness(&words.join("_"), &expanded.join("_")), candidate)
    };
    candidates.into_iter().map(scored).max_by(|a, b| a.0.total_cmp(&b.0))
}

fn likeness(a: &str, b: &str) -> f64 {
    strsim::normalized_damerau_levenshtein(a, b).max(strsim::sorensen_dice(a, b))
}

/// What to write in place of the unknown `word`.
pub fn suggestion<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str> + Clone) -> String {
    match closest(word, candidates.clone()) {
        Some(best) => format!("did you mean `{best}`?"),
        None => format!("use one of: {}", candidates.into_iter().collect::<Vec<_>>().join(", ")),
    }
}

/// The innermost cause, which is the one that says what happened.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let innermost = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    excerpt(&innermost.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_terminal_codes_and_line_breaks() {
        assert_eq!(printable("a\u{1b}[2J\nb é"), "a\\u{1b}[2J\\nb é");
    }

    #[test]
    fn suggests_a_near_word_or_lists_them_all() {
        assert_eq!(suggestion("intervl", ["listen", "interval"]), "did you mean `interval`?");
        assert_eq!(suggestion("zzz", ["listen", "interval"]), "use one of: listen, interval");
    }
}
