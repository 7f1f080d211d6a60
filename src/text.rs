//! Text that is safe to show, and durations that are easy to read.

use std::time::Duration;

/// Text from a model or another machine is cut at this many characters.
pub const MAX_CHARS: usize = 1000;
/// Stands for a line end where text must be on one line.
pub const LINE_END: &str = "↵";

/// Replaces whatever could steer a terminal or break a line with a space.
pub fn printable(text: &str) -> String {
    text.chars().map(defuse).collect()
}

/// Like [`printable`], and cut at [`MAX_CHARS`].
pub fn clean(text: &str) -> String {
    printable(&shorten(text, MAX_CHARS))
}

/// Like [`printable`], but the lines stay and nothing is cut. `None` where nothing is left to show.
pub fn clean_lines(text: &str) -> Option<String> {
    let lines = text.trim_end_matches(['\r', '\n']).lines();
    let lines = Vec::from_iter(lines.flat_map(|line| line.split('\r')).map(printable));
    Some(lines.join("\n")).filter(|text| !text.trim().is_empty())
}

/// Like [`clean`], but each line end stays visible.
pub fn one_line(text: &str) -> String {
    printable(&shorten(text, MAX_CHARS).replace('\n', LINE_END))
}

/// Like [`clean`], and `None` where nothing is left to show.
pub fn clean_some(text: &str) -> Option<String> {
    Some(clean(text)).filter(|text| !text.trim().is_empty())
}

fn defuse(c: char) -> char {
    let separates_or_reorders = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if c.is_control() || separates_or_reorders {
        ' '
    } else {
        c
    }
}

/// Cuts `text` to `most` characters, the last of them an ellipsis.
pub fn shorten(text: &str, most: usize) -> String {
    if text.chars().nth(most).is_none() {
        return text.to_owned();
    }
    text.chars()
        .take(most.saturating_sub(1))
        .chain(['…'])
        .collect()
}

/// For a reader of Pango's or a notification's markup, so that text stays text.
pub fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

/// `1 hook`, `2 hooks`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `450ms`, `12s`, `1m 12s`, `2h 5m`.
pub fn duration(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let two_units = |large: u64, large_unit: char, small: u64, small_unit: char| match small {
        0 => format!("{large}{large_unit}"),
        _ => format!("{large}{large_unit} {small}{small_unit}"),
    };
    match seconds {
        0 => format!("{}ms", duration.subsec_millis()),
        1..60 => format!("{seconds}s"),
        60..3600 => two_units(seconds / 60, 'm', seconds % 60, 's'),
        _ => two_units(seconds / 3600, 'h', seconds / 60 % 60, 'm'),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_in_at_most_two_units() {
        let read = |ms| duration(Duration::from_millis(ms));
        assert_eq!(
            [
                read(450),
                read(12_900),
                read(72_000),
                read(300_000),
                read(7_530_000)
            ],
            ["450ms", "12s", "1m 12s", "5m", "2h 5m"]
        );
    }

    #[test]
    fn text_loses_controls_and_is_cut_by_characters() {
        assert_eq!(clean("a\x1b[2J\nb\u{9b}\u{202e}c"), "a [2J b  c");
        assert_eq!(clean(&"é".repeat(2000)), "é".repeat(999) + "…");
        assert_eq!(clean_lines("a\r\n\tb\rc\n").unwrap(), "a\n b\nc");
        assert_eq!(one_line("# tidy\nrm x"), "# tidy↵rm x");
        assert_eq!(shorten("héllo", 5), "héllo");
        assert_eq!(shorten("héllo!", 5), "héll…");
    }
}
