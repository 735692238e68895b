//! The mark that begins a part of a text whose value is not known. The lexer only needs to see
//! that one is there; what the bytes after it say is the secret of `sql::dynamic`.

/// Bytes that no UTF-8 text holds, and that the scanner takes as part of a word.
pub(in crate::sql) const MARK: &[u8] = b"\xff\xfe\xfd";

/// With the mark. The bytes after it all have the high bit set.
pub(in crate::sql) const MARKED_LEN: usize = 9;

/// Stands in SQL text for a part of which nothing is known, such as an unset psql variable.
pub(crate) fn unknown_text() -> Vec<u8> {
    let mut text = MARK.to_vec();
    text.resize(MARKED_LEN, 0x80);
    text
}

/// The offset of each unknown part of a text, and the bytes after its mark.
pub(in crate::sql) fn marked_parts(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    memchr::memchr_iter(0xff, text)
        .filter_map(|at| Some((at, text.get(at..at + MARKED_LEN)?.strip_prefix(MARK)?)))
}

/// Whether any part of a text is computed at run time.
pub(in crate::sql) fn is_computed(text: &[u8]) -> bool {
    marked_parts(text).next().is_some()
}

/// Whether the start of a text is computed at run time.
pub(in crate::sql) fn starts_computed(text: &[u8]) -> bool {
    text.starts_with(MARK)
}
