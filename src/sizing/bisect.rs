//! Finding the most that fits with few attempts.

/// The last step that passes, given that all before it do. The very last is tried first, since it often does.
pub fn last_that<T>(steps: &[T], mut passes: impl FnMut(&T) -> bool) -> Option<&T> {
    let (last, rest) = steps.split_last()?;
    if passes(last) { Some(last) } else { rest[..rest.partition_point(passes)].last() }
}
