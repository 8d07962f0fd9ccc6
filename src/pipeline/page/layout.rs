//! The sequence of lines that a page is expected to have. Every page is read through one.

use std::sync::Arc;

use super::assemble::Assembly;
use super::line::{LineRef, Meaning, head_length};
use super::numbers::Page;
use super::reader::Format;
use super::sample;

#[derive(Clone, Copy)]
pub(super) enum Action {
    /// Read the number into this place.
    Read(u32),
    /// The same for a place that an earlier line filled.
    ReadAgain(u32),
    PassOver,
    Ignore,
    Drop,
}

pub struct Layout {
    pub(super) lines: Box<[LineRef]>,
    pub(super) actions: Box<[Action]>,
    pub(super) assembly: Arc<Assembly>,
}

impl Layout {
    /// `None` if the page has other lines than this layout.
    pub(super) fn read(&self, body: &[u8], format: Format) -> Option<Page> {
        let mut page = Page::blank(self.assembly.shape.clone());
        let mut rest = body;
        for (LineRef(line), action) in self.lines.iter().zip(&self.actions) {
            let head = &*line.head;
            if let Action::PassOver = action {
                while let Some([b' ' | b'{', tail @ ..]) = rest.strip_prefix(head) {
                    rest = split_line(tail).1;
                }
                continue;
            }
            let after_head = rest.strip_prefix(head)?;
            if let Action::Read(place) = action
                && let Some((value, length)) = sample::bare_value(after_head)
            {
                page.numbers[*place as usize] = Some(value);
                rest = &after_head[length..];
                continue;
            }

            let (whole, next) = split_line(rest);
            if rest.is_empty() || (whole.len() != head.len() && head_length(whole) != head.len()) {
                return None;
            }
            let outcome = match (action, &line.meaning) {
                (Action::Read(place) | Action::ReadAgain(place), _) => sample::parse(&whole[head.len()..], format)
                    .ok_or("its value or timestamp is not a number")
                    .and_then(|sample| page.put(*place, sample)),
                (Action::Drop, Meaning::Malformed(fault)) => Err(*fault),
                (Action::Drop, Meaning::Sample(_)) => Err("it has no valid `le` or `quantile` label"),
                (Action::Drop, _) => Err("it declares a second type for one family"),
                (Action::Ignore | Action::PassOver, _) => Ok(()),
            };
            if let Err(fault) = outcome {
                let number = || memchr::memchr_iter(b'\n', &body[..body.len() - rest.len()]).count() + 1;
                page.dropped.lines += 1;
                page.dropped.first.get_or_insert_with(|| (number(), fault));
            }
            rest = next;
        }
        rest.is_empty().then_some(page)
    }
}

/// The first line, without its line feed, and what follows.
#[inline]
pub(super) fn split_line(text: &[u8]) -> (&[u8], &[u8]) {
    memchr::memchr(b'\n', text).map_or((text, &[]), |end| (&text[..end], &text[end + 1..]))
}
