//! Finds the commands in a container's `command` and `args`, which often hold a shell script.
//!
//! One script commonly serves all pods of a group, and picks the leader's or a follower's command by the pod's index.
//! So comments and the branches that a simple comparison rules out are left out. This is no shell: nothing is run, and
//! the commands under any other condition are kept and marked as uncertain.

use std::collections::BTreeMap;

use super::command::Command;
use super::shell::{self, AND, BACKGROUND, BRANCH_END, FALL_THROUGH, OR};
use super::variables::{Variables, split_name};

/// Whether the commands at some place of a script run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Never,
    Maybe,
    Always,
}

/// How the commands of a line have ended so far.
#[derive(Clone, Copy)]
enum ExitStatus {
    Success,
    Failure,
    /// Of a program, which a script expects to succeed.
    LikelySuccess,
    Unknown,
}

/// An `if`, a `case`, a loop or a pair of braces that has not ended yet.
struct Block {
    /// Of the branch that is being read.
    current: Reach,
    /// Of an `else` or a further pattern after it.
    remaining: Reach,
    /// It is a loop or a function, or lies in one.
    may_repeat: bool,
    case: Option<CaseHead>,
}

struct CaseHead {
    /// What the patterns are compared with, if it is known.
    word: Option<String>,
    awaits_pattern: bool,
    /// Whether one of the branch's patterns so far fits. `None` if that cannot be decided.
    fits: Option<bool>,
}

/// Its text may be a script for later, or a server's settings.
struct HereDocument {
    end: String,
    /// The command that it is given to, if that surely runs.
    command: Option<String>,
    text: String,
}

struct Reader<'a> {
    variables: &'a mut Variables,
    blocks: Vec<Block>,
    /// What the `&&` or `||` before a command makes of it.
    reach_in_line: Reach,
    /// After an `exec`, nothing runs.
    has_ended: bool,
    /// The next braces hold a function, which may never be called.
    awaits_function_body: bool,
    here_document: Option<HereDocument>,
    /// What here-documents have written, by path.
    files: BTreeMap<String, String>,
    /// For each variable with a known value, the position of the command that gave it.
    assigned_at: BTreeMap<String, usize>,
    commands: Vec<Command>,
}

/// `variables` ends up with what the script assigns.
pub fn commands(arguments: &[String], variables: &mut Variables) -> Vec<Command> {
    let mut reader = Reader {
        variables,
        blocks: Vec::new(),
        reach_in_line: Reach::Always,
        has_ended: false,
        awaits_function_body: false,
        here_document: None,
        files: BTreeMap::new(),
        assigned_at: BTreeMap::new(),
        commands: Vec::new(),
    };
    let mut rest = arguments;
    if let Some(position) = script_position(arguments) {
        for line in shell::lines(&arguments[position]) {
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

impl Reader<'_> {
    fn reach(&self) -> Reach {
        if self.has_ended {
            return Reach::Never;
        }
        self.blocks.last().map_or(Reach::Always, |block| block.current).min(self.reach_in_line)
    }

    fn may_repeat(&self) -> bool {
        self.blocks.last().is_some_and(|block| block.may_repeat)
    }

    fn read_line(&mut self, line: &[String]) {
        self.reach_in_line = Reach::Always;
        if let Some(document) = self.here_document.take() {
            self.read_here_document(document, &line.join(" "));
            return;
        }
        let mut status = ExitStatus::LikelySuccess;
        for text in line {
            match (text.as_str(), status) {
                (AND, ExitStatus::Success | ExitStatus::LikelySuccess) | (OR, ExitStatus::Failure) => {
                    self.reach_in_line = Reach::Always;
                }
                (AND, ExitStatus::Failure) | (OR, ExitStatus::Success) => self.reach_in_line = Reach::Never,
                (AND | OR, _) => self.reach_in_line = Reach::Maybe,
                (BACKGROUND, _) => {
                    self.reach_in_line = Reach::Always;
                    status = ExitStatus::LikelySuccess;
                    // An `exec` in the background replaces only a copy of the shell.
                    self.has_ended = false;
                    if let Some(command) = self.commands.last_mut() {
                        command.is_in_background = true;
                    }
                }
                _ => {
                    let Some(text) = self.read_keywords(text, line.len() == 1) else { continue };
                    let own_status = self.read_command(text);
                    match self.reach_in_line {
                        Reach::Always => status = own_status,
                        Reach::Maybe => status = ExitStatus::Unknown,
                        Reach::Never => {}
                    }
                }
            }
        }
    }

    fn read_command(&mut self, written: &str) -> ExitStatus {
        let is_certain = self.reach() == Reach::Always && !shell::is_test(written) && !written.starts_with("echo ");
        let mut text = self.variables.expand(written);
        if let Some(end) = shell::here_document_end(written) {
            let command = is_certain.then(|| text.clone());
            self.here_document = Some(HereDocument { end: end.to_owned(), command, text: String::new() });
        }
        if self.reach() == Reach::Never {
            return ExitStatus::Unknown;
        }
        let assignments = text.strip_prefix("export ").unwrap_or(&text).trim_start();
        let is_assignment = split_name(assignments).1.starts_with(['=', '+']);
        let mut status = ExitStatus::LikelySuccess;
        if shell::is_test(written) {
            // In a loop or a function, a variable may have another value by the time that it is compared.
            status = match shell::compare(&text).filter(|_| !self.may_repeat()) {
                Some(true) => ExitStatus::Success,
                Some(false) => ExitStatus::Failure,
                None => ExitStatus::Unknown,
            };
        }
        if is_assignment && self.assign(assignments, is_certain) {
            status = ExitStatus::Success;
        }
        self.append_settings_files(&mut text);
        let mut command = Command::new(&text, is_certain, is_assignment || text.starts_with(['-', '"', '\'']));
        if self.may_repeat() {
            command.mark_as_repeated(written);
        }
        self.commands.push(command);
        self.has_ended = is_certain && shell::replaces_shell(written);
        status
    }

    fn read_here_document(&mut self, mut document: HereDocument, line: &str) {
        if line.trim() != document.end {
            if self.reach() != Reach::Never {
                let line = self.variables.expand(line);
                self.commands.push(Command::new(&line, false, false));
                document.text.push_str(&line);
                document.text.push(' ');
            }
            self.here_document = Some(document);
            return;
        }
        let Some(command) = document.command else { return };
        if let Some(name) = shell::filled_variable(&command) {
            self.variables.set(name, Some(document.text));
        } else if let Some(path) = shell::written_file(&command) {
            self.files.insert(path.to_owned(), document.text);
        }
    }

    /// Adds the text of the script's own files that a command reads by `$(cat file)` or `--config file`.
    fn append_settings_files(&self, text: &mut String) {
        let is_separator = |c: char| c.is_whitespace() || "=\"'()".contains(c);
        let words: Vec<&str> = text.split(is_separator).filter(|word| !word.is_empty()).collect();
        let mut settings = String::new();
        for pair in words.windows(2).filter(|pair| matches!(pair[0], "cat" | "--config")) {
            if let Some(file) = self.files.get(pair[1]).filter(|file| self.variables.make_room_for(file.len())) {
                settings.push(' ');
                settings.push_str(file);
            }
        }
        text.push_str(&settings);
    }

    /// Opens and closes blocks. Gives the command that follows the keywords, if there is one.
    fn read_keywords<'t>(&mut self, mut text: &'t str, is_whole_line: bool) -> Option<&'t str> {
        loop {
            text = self.read_case_pattern(text.trim())?.trim();
            if let Some(body) = shell::after_function_name(text) {
                self.awaits_function_body = true;
                text = body.trim();
            }
            let (keyword, mut rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
            match keyword {
                "" => return None,
                "if" | "elif" => {
                    if keyword == "if" {
                        self.open_block(Reach::Never, false, None);
                    }
                    let holds = if is_whole_line { shell::compare(&self.variables.expand(rest)) } else { None };
                    self.enter_branch(holds);
                    return None;
                }
                "else" => self.enter_branch(Some(true)),
                "case" => {
                    let (word, patterns) = rest.split_once(" in").unwrap_or((rest, ""));
                    let word = self.variables.expand(word.trim()).replace(['"', '\''], "");
                    let word = (!self.may_repeat()).then_some(word);
                    let head = CaseHead { word, awaits_pattern: true, fits: Some(false) };
                    self.open_block(Reach::Never, false, Some(head));
                    rest = patterns;
                }
                BRANCH_END | FALL_THROUGH => self.end_case_branch(keyword == FALL_THROUGH),
                "for" | "while" | "until" => self.open_block(Reach::Maybe, true, None),
                "{" if std::mem::take(&mut self.awaits_function_body) => self.open_block(Reach::Maybe, true, None),
                "{" => self.open_block(Reach::Always, false, None),
                "fi" | "esac" | "done" | "}" => {
                    self.blocks.pop();
                }
                "then" | "do" => {}
                _ => return Some(text),
            }
            text = rest;
        }
    }

    fn open_block(&mut self, at_most: Reach, repeats: bool, case: Option<CaseHead>) {
        let remaining = self.reach();
        let may_repeat = repeats || self.may_repeat();
        self.blocks.push(Block { current: remaining.min(at_most), remaining, may_repeat, case });
    }

    /// Gives what follows the pattern, or all of `text` where no pattern is due. `None` if more patterns follow.
    fn read_case_pattern<'t>(&mut self, text: &'t str) -> Option<&'t str> {
        let head = self.blocks.last_mut().and_then(|block| block.case.as_mut());
        let Some(head) = head.filter(|head| head.awaits_pattern) else { return Some(text) };
        if matches!(text.split_whitespace().next(), None | Some("esac" | FALL_THROUGH)) {
            return Some(text);
        }
        let pattern = text.split(')').next().unwrap_or_default();
        head.fits = match (head.fits, shell::fits_pattern(head.word.as_deref(), pattern)) {
            (Some(true), _) | (_, Some(true)) => Some(true),
            (Some(false), Some(false)) => Some(false),
            _ => None,
        };
        let (_, rest) = text.split_once(')')?;
        head.awaits_pattern = false;
        let fits = head.fits.replace(false);
        self.enter_branch(fits);
        Some(rest)
    }

    fn end_case_branch(&mut self, falls_through: bool) {
        let Some(Block { current, remaining, case: Some(head), .. }) = self.blocks.last_mut() else { return };
        head.awaits_pattern = true;
        if falls_through && *current != Reach::Never {
            head.word = None;
            *remaining = Reach::Maybe;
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

    /// Takes `A=1 B="two words"`. True if that is all of the command, and every value is known.
    fn assign(&mut self, mut text: &str, is_certain: bool) -> bool {
        let mut are_all_known = true;
        loop {
            let (name, rest) = split_name(text.trim_start());
            let Some(rest) = rest.strip_prefix('=') else { return are_all_known && text.trim().is_empty() };
            let (value, rest) = match rest.chars().next() {
                Some(quote @ ('"' | '\'')) => rest[1..].split_once(quote).unwrap_or((rest, "")),
                _ => rest.split_once(char::is_whitespace).unwrap_or((rest, "")),
            };
            let is_whole = rest.is_empty() || !value.ends_with('\\');
            let is_known = is_certain && is_whole && !value.contains(['$', '`', '(']);
            are_all_known &= is_known;
            self.variables.set(name, is_known.then(|| value.to_owned()));
            let earlier = self.assigned_at.remove(name);
            if is_known {
                // Wherever the replaced value was used, it stands in that command's own text.
                if let Some(command) = earlier.and_then(|position| self.commands.get_mut(position)) {
                    command.is_arguments = false;
                }
                self.assigned_at.insert(name.to_owned(), self.commands.len());
            }
            text = rest;
        }
    }
}
