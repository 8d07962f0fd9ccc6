//! One command of a container, as words among which flags and programs can be looked up.

use serde::Deserialize;

pub struct Command {
    words: Vec<String>,
    /// False if it depends on something that the pod does not show whether, or how often, the command runs.
    pub is_certain: bool,
    /// It starts no program of its own: it fills a variable, or holds the arguments that a script is given.
    pub is_arguments: bool,
    /// A `&` follows it.
    pub is_in_background: bool,
    /// In a loop or a function: the flags and variables whose values may differ from one run to the next.
    varying: Vec<String>,
}

/// Words that follow each other in a command.
#[derive(Deserialize)]
#[serde(from = "String")]
pub struct Phrase(Vec<String>);

impl From<String> for Phrase {
    fn from(text: String) -> Self {
        Self(words(&text))
    }
}

impl Command {
    pub fn new(text: &str, is_certain: bool, is_arguments: bool) -> Self {
        Self { words: words(text), is_certain, is_arguments, is_in_background: false, varying: Vec::new() }
    }

    /// `written` is the command before its variables were replaced.
    pub fn mark_as_repeated(&mut self, written: &str) {
        let words = words(written);
        self.varying = words.windows(2).filter(|pair| pair[1].contains('$')).map(|pair| pair[0].clone()).collect();
    }

    pub fn varies_in(&self, names: &[String]) -> bool {
        names.iter().any(|name| self.varying.contains(&name.to_lowercase()))
    }

    pub fn mentions_any(&self, parts: &[String]) -> bool {
        self.words.iter().any(|word| parts.iter().any(|part| word.contains(part)))
    }

    pub fn has_any(&self, phrases: &[Phrase]) -> bool {
        phrases.iter().any(|Phrase(phrase)| self.words.windows(phrase.len().max(1)).any(|window| window == phrase))
    }
}

/// The word after the last of these flags.
pub fn flag_value<'a>(commands: &[&'a Command], flags: &[String]) -> Option<&'a str> {
    let mut pairs = commands.iter().flat_map(|command| command.words.windows(2));
    pairs.rfind(|pair| flags.contains(&pair[0])).map(|pair| pair[1].as_str())
}

/// Case, a program's folder, a flag's `=` and the punctuation of JSON make no difference.
fn words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for word in text.to_lowercase().split(|c: char| c.is_whitespace() || "=\"'\\;/,(){}[]".contains(c)) {
        let word = word.trim_matches(':');
        if word.starts_with("--") {
            // Engines take `--a_b` for `--a-b`, and `--config.key value` for a key of a JSON argument.
            let mut parts = word.split('.');
            words.extend(parts.next().map(|flag| flag.replace('_', "-")));
            words.extend(parts.map(str::to_owned));
        } else if !word.is_empty() {
            words.push(word.to_owned());
        }
    }
    words
}
