//! Columns that line up on a terminal.

use unicode_width::UnicodeWidthStr;

/// Cells may hold colour codes. Each line starts with `indent`, and none ends in a space.
pub fn aligned(indent: &str, rows: &[Vec<String>]) -> String {
    let shown_width = |cell: &String| anstream::adapter::strip_str(cell).map(UnicodeWidthStr::width).sum::<usize>();
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widest = |column| rows.iter().filter_map(|row: &Vec<_>| row.get(column)).map(shown_width).max().unwrap_or(0);
    let widths: Vec<_> = (0..columns).map(widest).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).filter(|(_, width)| **width > 0);
        let padded: String =
            cells.map(|(cell, width)| format!("{cell}{:gap$}", "", gap = width - shown_width(cell) + 2)).collect();
        format!("{indent}{}\n", padded.trim_end())
    };
    rows.iter().map(line).collect()
}

/// Plain text broken at spaces into lines of at most `width`. Those after the first are indented twice.
pub fn wrapped(indent: &str, text: &str, width: usize) -> String {
    let (mut lines, mut line) = (String::new(), String::from(indent));
    for (at, word) in text.split(' ').enumerate() {
        if at > 0 && line.width() + 1 + word.width() > width {
            lines += &std::mem::replace(&mut line, format!("\n{indent}{indent}"));
        } else if at > 0 {
            line.push(' ');
        }
        line += word;
    }
    lines + &line + "\n"
}
