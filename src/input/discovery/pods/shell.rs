//! The pieces of a shell's syntax that `script.rs` needs: lines, operators, conditions and patterns.

use super::variables::split_name;

// These stand between the commands of a line.
pub const AND: &str = "&&";
pub const OR: &str = "||";
pub const BACKGROUND: &str = "&";

// These end a branch of a `case`, and are lines of their own.
pub const BRANCH_END: &str = ";;";
pub const FALL_THROUGH: &str = ";&";

/// Splits at line ends and `;`, and each line into the commands that `&`, `&&`, `|` or `||` join. Drops comments.
pub fn lines(script: &str) -> Vec<Vec<String>> {
    let mut lines = Vec::new();
    let mut line = Vec::new();
    let mut command = String::new();
    let mut quote = None;
    let mut awaits_command = false;
    let mut characters = script.chars().chain(['\n']).peekable();
    while let Some(character) = characters.next() {
        match character {
            '\\' if characters.next_if_eq(&'\n').is_some() => command.push(' '),
            '\\' if quote != Some('\'') => {
                command.push(character);
                command.extend(characters.next());
            }
            _ if quote.is_some() => {
                quote = quote.filter(|quote| *quote != character);
                command.push(character);
            }
            '"' | '\'' => {
                quote = Some(character);
                command.push(character);
            }
            '#' if command.is_empty() || command.ends_with(char::is_whitespace) => {
                while characters.next_if(|next| *next != '\n').is_some() {}
            }
            '&' | '|' if !command.ends_with('>') => {
                awaits_command = characters.next_if_eq(&character).is_some();
                line.push(std::mem::take(&mut command));
                match (character, awaits_command) {
                    ('|', true) => line.push(OR.to_owned()),
                    ('&', true) => line.push(AND.to_owned()),
                    ('&', false) if characters.peek() != Some(&'>') => line.push(BACKGROUND.to_owned()),
                    _ => {}
                }
            }
            _ if character.is_whitespace() && command.is_empty() && awaits_command => {}
            '\n' | ';' => {
                line.push(std::mem::take(&mut command));
                lines.push(std::mem::take(&mut line));
                awaits_command = false;
                if character == ';' && characters.next_if_eq(&';').is_some() {
                    lines.push(vec![BRANCH_END.to_owned()]);
                }
                if character == ';' && characters.next_if_eq(&'&').is_some() {
                    lines.push(vec![FALL_THROUGH.to_owned()]);
                }
            }
            _ => command.push(character),
        }
    }
    // A quote that is never closed has taken the rest.
    line.push(command);
    lines.push(line);
    lines
}

/// What follows `name()` or `function name`, if `text` starts with either.
pub fn after_function_name(text: &str) -> Option<&str> {
    let declared = text.strip_prefix("function ");
    let (name, rest) = split_name(declared.unwrap_or(text).trim_start());
    let body = rest.trim_start().strip_prefix("()").filter(|_| !name.is_empty());
    body.or(declared.map(|_| rest))
}

/// `EOF`, for a command with `<<EOF` or `<<-'EOF'`.
pub fn here_document_end(text: &str) -> Option<&str> {
    let (_, rest) = text.split_once("<<")?;
    let (word, _) = split_name(rest.trim_start_matches(['-', ' ', '"', '\'']));
    // Between quotes, the whole document is a part of the command.
    let has_ended = rest.lines().skip(1).any(|line| line.trim() == word);
    (word.starts_with(|c: char| c.is_ascii_alphabetic()) && !has_ended).then_some(word)
}

/// Decides a condition such as `[ "1" = "0" ]`. `None` for any other form, and if a side is unknown.
pub fn compare(condition: &str) -> Option<bool> {
    let words: Vec<&str> = condition.split_whitespace().map(|word| word.trim_matches(['"', '\''])).collect();
    let (["[" | "[[" | "((", left, operator, right, _] | ["test", left, operator, right]) = words[..] else {
        return None;
    };
    if !is_plain(left) || !is_plain(right) {
        return None;
    }
    // Between double parentheses, a word that is no number is a variable.
    if words[0] != "((" && matches!(operator, "=" | "==" | "!=") {
        return Some(if operator == "!=" { left != right } else { left == right });
    }
    let order = left.parse::<i64>().ok()?.cmp(&right.parse().ok()?);
    match operator {
        "-eq" | "==" => Some(order.is_eq()),
        "-ne" | "!=" => Some(order.is_ne()),
        "-gt" | ">" => Some(order.is_gt()),
        "-ge" | ">=" => Some(order.is_ge()),
        "-lt" | "<" => Some(order.is_lt()),
        "-le" | "<=" => Some(order.is_le()),
        _ => None,
    }
}

/// The file that a command such as `cat > file <<EOF` writes.
pub fn written_file(text: &str) -> Option<&str> {
    let (_, rest) = text.split_once('>')?;
    Some(rest.split_whitespace().next()?.trim_matches(['"', '\'']))
}

/// The variable that `NAME=$(cat <<EOF` or `read -r NAME <<EOF` fills.
pub fn filled_variable(text: &str) -> Option<&str> {
    let (before, _) = text.split_once("<<")?;
    if let Some((assigned, "cat")) = before.trim_end().split_once("=$(") {
        return assigned.split_whitespace().next_back();
    }
    before.split_once("read ")?.1.split_whitespace().next_back()
}

/// Whether the shell gives way to a program, as opposed to `exec > log`.
pub fn replaces_shell(text: &str) -> bool {
    let program = text.strip_prefix("exec ").unwrap_or_default().trim_start();
    program.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/' || c == '.')
}

pub fn is_test(text: &str) -> bool {
    text.contains("[ ") || text.starts_with("test ") || text.starts_with("((")
}

/// Whether a pattern of a `case` fits its word. `None` if either is unknown, or for more than a `*` at either end.
pub fn fits_pattern(word: Option<&str>, pattern: &str) -> Option<bool> {
    let pattern = pattern.trim().trim_start_matches('(').replace(['"', '\''], "");
    if pattern == "*" {
        return Some(true);
    }
    let word = word.filter(|word| is_plain(word))?;
    let fixed = pattern.trim_matches('*');
    if !is_plain(fixed) {
        return None;
    }
    Some(match (pattern.starts_with('*'), pattern.ends_with('*')) {
        (true, true) => word.contains(fixed),
        (true, false) => word.ends_with(fixed),
        (false, true) => word.starts_with(fixed),
        (false, false) => word == fixed,
    })
}

fn is_plain(word: &str) -> bool {
    word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}
