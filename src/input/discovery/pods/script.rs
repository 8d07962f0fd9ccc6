//! Finds the commands in a container's `command` and `args`, which often hold a shell script.
//!
//! One script commonly serves all pods of a group, and picks the leader's or a follower's command by the pod's index.
//! So comments and the branches that a simple comparison rules out are left out. This is no shell: nothing is run, and
//! the commands under any other condition are kept and marked as uncertain.

use super::command::Command;
use super::variables::{Variables, split_name};

/// Stands between the commands of a line, because the one after it runs only if the one before it fails.
const OR: &str = "||";

/// Whether the commands at some place of a script run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Never,
    Maybe,
    Always,
}

/// An `if`, a `case`, a loop or a pair of braces that has not ended yet.
struct Block {
    /// Of the branch that is being read.
    current: Reach,
    /// Of an `else` after it.
    remaining: Reach,
}

struct Reader<'a> {
    variables: &'a mut Variables,
    blocks: Vec<Block>,
    /// The next braces hold a function, which may never be called.
    awaits_function_body: bool,
    /// The word that ends the here-document that is being read. Its text may be a script for later.
    here_document_end: Option<String>,
    commands: Vec<Command>,
}

/// `variables` ends up with what the script assigns.
pub fn commands(arguments: &[String], variables: &mut Variables) -> Vec<Command> {
    let mut reader = Reader {
        variables,
        blocks: Vec::new(),
        awaits_function_body: false,
        here_document_end: None,
        commands: Vec::new(),
    };
    let mut rest = arguments;
    if let Some(position) = script_position(arguments) {
        for line in lines(&arguments[position]) {
            reader.read_line(&line);
        }
        rest = &arguments[position + 1..];
    }
    let text = reader.variables.expand(&rest.join(" "));
    reader.commands.push(Command::new(&text, true, true));
    reader.commands
}

/// The argument after a shell's `-c`, or the only one if it has several lines.
fn script_position(arguments: &[String]) -> Option<usize> {
    if matches!(arguments, [only] if only.contains('\n')) {
        return Some(0);
    }
    let shell = arguments.iter().position(|argument| argument.ends_with("sh"))?;
    let is_script_flag = |text: &str| text.starts_with('-') && !text.starts_with("--") && text.contains('c');
    let flag = (shell..arguments.len()).find(|index| is_script_flag(&arguments[*index]))?;
    (flag + 1..arguments.len()).find(|index| !arguments[*index].starts_with('-'))
}

/// Splits at line ends and `;`, and each line into the commands that `&`, `&&`, `|` or `||` join. Drops comments.
fn lines(script: &str) -> Vec<Vec<String>> {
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
                if awaits_command && character == '|' {
                    line.push(OR.to_owned());
                }
            }
            _ if character.is_whitespace() && command.is_empty() && awaits_command => {}
            '\n' | ';' => {
                line.push(std::mem::take(&mut command));
                lines.push(std::mem::take(&mut line));
                awaits_command = false;
            }
            _ => command.push(character),
        }
    }
    // A quote that is never closed has taken the rest.
    line.push(command);
    lines.push(line);
    lines
}

impl Reader<'_> {
    fn reach(&self) -> Reach {
        self.blocks.last().map_or(Reach::Always, |block| block.current)
    }

    fn read_line(&mut self, line: &[String]) {
        if let Some(end) = &self.here_document_end {
            let text = line.join(" ");
            if text.trim() == end {
                self.here_document_end = None;
            } else if self.reach() != Reach::Never {
                self.commands.push(Command::new(&self.variables.expand(&text), false, false));
            }
            return;
        }
        let mut follows_test = false;
        for text in line {
            let Some(text) = self.read_keywords(text, line.len() == 1) else { continue };
            follows_test |= text == OR || text.contains("[ ") || text.starts_with("test ") || text.starts_with("((");
            if let Some(end) = here_document_end(text) {
                self.here_document_end = Some(end.to_owned());
            }
            if self.reach() == Reach::Never {
                continue;
            }
            let is_certain = self.reach() == Reach::Always && !follows_test && !text.starts_with("echo ");
            let text = self.variables.expand(text);
            let assignments = text.strip_prefix("export ").unwrap_or(&text).trim_start();
            let is_assignment = split_name(assignments).1.starts_with(['=', '+']);
            if is_assignment {
                self.assign(assignments, is_certain);
            }
            self.commands.push(Command::new(&text, is_certain, is_assignment || text.starts_with(['-', '"', '\''])));
        }
    }

    /// Opens and closes blocks. Gives the command that follows the keywords, if there is one.
    fn read_keywords<'t>(&mut self, mut text: &'t str, is_whole_line: bool) -> Option<&'t str> {
        loop {
            text = text.trim();
            if let Some(body) = after_function_name(text) {
                self.awaits_function_body = true;
                text = body.trim();
            }
            let (keyword, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
            match keyword {
                "" => return None,
                "if" | "elif" => {
                    if keyword == "if" {
                        self.blocks.push(Block { current: Reach::Never, remaining: self.reach() });
                    }
                    let holds = if is_whole_line { compare(&self.variables.expand(rest)) } else { None };
                    self.enter_branch(holds);
                    return None;
                }
                "else" => self.enter_branch(Some(true)),
                "case" | "for" | "while" | "until" => {
                    let current = self.reach().min(Reach::Maybe);
                    self.blocks.push(Block { current, remaining: Reach::Never });
                }
                "{" => {
                    // Braces after `&&` or `||` depend on the command before them.
                    let is_function = std::mem::take(&mut self.awaits_function_body);
                    let current =
                        if is_function || !is_whole_line { self.reach().min(Reach::Maybe) } else { self.reach() };
                    self.blocks.push(Block { current, remaining: Reach::Never });
                }
                "fi" | "esac" | "done" | "}" => {
                    self.blocks.pop();
                }
                "then" | "do" => {}
                _ => return Some(text),
            }
            text = rest;
        }
    }

    /// `holds` is `None` if the branch's condition cannot be decided.
    fn enter_branch(&mut self, holds: Option<bool>) {
        let Some(block) = self.blocks.last_mut() else { return };
        match holds {
            Some(true) => {
                block.current = block.remaining;
                block.remaining = Reach::Never;
            }
            Some(false) => block.current = Reach::Never,
            None => {
                block.remaining = block.remaining.min(Reach::Maybe);
                block.current = block.remaining;
            }
        }
    }

    /// Takes `A=1 B="two words"`.
    fn assign(&mut self, mut text: &str, is_certain: bool) {
        loop {
            let (name, rest) = split_name(text.trim_start());
            let Some(rest) = rest.strip_prefix('=') else { return };
            let (value, rest) = match rest.chars().next() {
                Some(quote @ ('"' | '\'')) => rest[1..].split_once(quote).unwrap_or((rest, "")),
                _ => rest.split_once(char::is_whitespace).unwrap_or((rest, "")),
            };
            let is_whole = rest.is_empty() || !value.ends_with('\\');
            let is_known = is_certain && is_whole && !value.contains(['$', '`', '(']);
            self.variables.set(name, is_known.then(|| value.to_owned()));
            text = rest;
        }
    }
}

/// What follows `name()` or `function name`, if `text` starts with either.
fn after_function_name(text: &str) -> Option<&str> {
    let declared = text.strip_prefix("function ");
    let (name, rest) = split_name(declared.unwrap_or(text).trim_start());
    let body = rest.trim_start().strip_prefix("()").filter(|_| !name.is_empty());
    body.or(declared.map(|_| rest))
}

/// `EOF`, for a command with `<<EOF` or `<<-'EOF'`.
fn here_document_end(text: &str) -> Option<&str> {
    let (_, rest) = text.split_once("<<")?;
    let (word, _) = split_name(rest.trim_start_matches(['-', ' ', '"', '\'']));
    word.starts_with(|c: char| c.is_ascii_alphabetic()).then_some(word)
}

/// Decides a condition such as `[ "1" = "0" ]`. `None` for any other form, and if a side is unknown.
fn compare(condition: &str) -> Option<bool> {
    let words: Vec<&str> = condition.split_whitespace().map(|word| word.trim_matches(['"', '\''])).collect();
    let (["[" | "[[" | "((", left, operator, right, _] | ["test", left, operator, right]) = words[..] else {
        return None;
    };
    let is_plain = |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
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
