//! Text that fits its place.

use ratatui::text::Span;

use crate::support::text::printable;

pub fn width(text: &str) -> usize {
    Span::raw(text).width()
}

/// A name from outside, printable and exactly `room` wide. A long one loses its middle: replicas differ at the end.
pub fn fitted(name: &str, room: usize) -> String {
    let mut text = printable(name);
    if width(&text) > room {
        let kept = room.saturating_sub(1);
        let (head, tail) = (within(text.chars(), kept / 3), within(text.chars().rev(), kept - kept / 3));
        text = head.into_iter().chain((room > 0).then_some('…')).chain(tail.into_iter().rev()).collect();
    }
    let padding = " ".repeat(room.saturating_sub(width(&text)));
    text + padding.as_str()
}

/// As many of `parts` as fit whole, since half a number is a wrong number.
pub fn whole_parts<'a>(parts: impl IntoIterator<Item = Span<'a>>, room: usize) -> Vec<Span<'a>> {
    fitting(parts, room, Span::width)
}

fn within(letters: impl Iterator<Item = char>, room: usize) -> Vec<char> {
    fitting(letters, room, |letter| width(letter.encode_utf8(&mut [0; 4])))
}

fn fitting<T>(items: impl IntoIterator<Item = T>, room: usize, width: impl Fn(&T) -> usize) -> Vec<T> {
    let mut used = 0;
    let fits = |item: &T| {
        used += width(item);
        used <= room
    };
    items.into_iter().take_while(fits).collect()
}
