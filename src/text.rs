//! Files as people save them: the one place that turns their bytes into text, and back.
//!
//! UTF-16, which only its byte order mark shows, becomes UTF-8. In every other encoding ASCII is ASCII, so those bytes pass as they are:
//! a script may name its own `client_encoding`, and `check --fix` must write back what it read.

use anyhow::Context;
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE};
use std::{
    fmt::Display,
    fs,
    io::{self, BufRead, Read, Write},
    path::Path,
};

/// How many bytes of UTF-16 are decoded at once.
const BLOCK: u64 = 64 << 10;

/// How a file was saved.
#[derive(Clone, Debug)]
pub(crate) struct Form {
    /// UTF-8 stands for every encoding but UTF-16.
    encoding: &'static Encoding,
    byte_order_mark: Vec<u8>,
}

impl Form {
    /// The form of a file that begins with these bytes.
    pub(crate) fn of(start: &[u8]) -> Self {
        let (encoding, mark_len) = Encoding::for_bom(start).unwrap_or((UTF_8, 0));
        Self {
            encoding,
            byte_order_mark: start.iter().take(mark_len).copied().collect(),
        }
    }

    pub(crate) fn is_utf16(&self) -> bool {
        self.encoding != UTF_8
    }

    /// Empty if the file has none.
    pub(crate) fn byte_order_mark(&self) -> &[u8] {
        &self.byte_order_mark
    }

    /// Streams the text of `body`, which is what follows the byte order mark.
    pub(crate) fn decode(&self, body: impl Read + 'static) -> Box<dyn Read> {
        if !self.is_utf16() {
            return Box::new(WithoutNul(body));
        }
        Box::new(WithoutNul(Lossless {
            body,
            decoder: Some(self.encoding.new_decoder_without_bom_handling()),
            decoded: io::Cursor::default(),
        }))
    }

    /// Writes whole characters that [`Self::decode`] gave, as the bytes they came from.
    pub(crate) fn encode(&self, text: &[u8], out: &mut impl Write) -> io::Result<()> {
        if !self.is_utf16() {
            return out.write_all(text);
        }
        // encoding_rs reads UTF-16, but does not write it.
        let to_bytes = if self.encoding == UTF_16BE {
            u16::to_be_bytes
        } else {
            u16::to_le_bytes
        };
        String::from_utf8_lossy(text)
            .encode_utf16()
            .try_for_each(|unit| out.write_all(&to_bytes(unit)))
    }
}

pub(crate) fn read(path: &Path) -> anyhow::Result<String> {
    let text = fs::read(path).and_then(|bytes| decode(&bytes));
    text.with_context(|| format!("cannot read {}", path.display()))
}

/// The text of a small file that is never written back, so a damaged character is no error.
pub(crate) fn decode(file: &[u8]) -> io::Result<String> {
    let (text, ..) = UTF_8.decode(file);
    refuse_nul(text.as_bytes())?;
    Ok(text.into_owned())
}

/// A name or a statement must not start a line of its own, or command the terminal.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        if character.is_control() && character != '\t' {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// `1 file`, `2 files`.
pub(crate) fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    let plural = if count == "1" { "" } else { "s" };
    format!("{count} {noun}{plural}")
}

fn refuse_nul(text: &[u8]) -> io::Result<()> {
    match memchr::memchr(0, text) {
        None => Ok(()),
        Some(_) => Err(io::Error::other(
            "this file holds NUL bytes, so it is binary, or UTF-16 without a byte order mark; \
             save it as UTF-8 text",
        )),
    }
}

struct WithoutNul<R>(R);

impl<R: Read> Read for WithoutNul<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.0.read(buffer)?;
        refuse_nul(buffer.get(..len).unwrap_or_default())?;
        Ok(len)
    }
}

/// Fails on a damaged character. The reader of encoding_rs_io would put U+FFFD in its place, and
/// `--fix` would then write that into the user's file.
struct Lossless<R> {
    body: R,
    /// `None` once the body has ended.
    decoder: Option<Decoder>,
    decoded: io::Cursor<String>,
}

impl<R: Read> Lossless<R> {
    fn decode_block(&mut self) -> io::Result<()> {
        let Some(mut decoder) = self.decoder.take() else {
            return Ok(());
        };
        let mut block = Vec::new();
        self.body.by_ref().take(BLOCK).read_to_end(&mut block)?;
        let is_last = (block.len() as u64) < BLOCK;
        let room = decoder.max_utf8_buffer_length_without_replacement(block.len());
        let mut text = String::with_capacity(room.unwrap_or_default());
        let (result, _) = decoder.decode_to_string_without_replacement(&block, &mut text, is_last);
        if result != DecoderResult::InputEmpty {
            return Err(io::Error::other(
                "this file is not valid UTF-16; save it as UTF-8",
            ));
        }
        self.decoder = (!is_last).then_some(decoder);
        self.decoded = io::Cursor::new(text);
        Ok(())
    }
}

impl<R: Read> Read for Lossless<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.decoded.fill_buf()?.is_empty() {
            self.decode_block()?;
        }
        self.decoded.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(to_bytes).collect()
    }

    fn stream(file: &[u8]) -> io::Result<Vec<u8>> {
        let form = Form::of(file);
        let body = file[form.byte_order_mark().len()..].to_vec();
        let mut text = Vec::new();
        form.decode(io::Cursor::new(body)).read_to_end(&mut text)?;
        Ok(text)
    }

    #[test]
    fn unicode_reads_alike_in_every_form_and_is_written_back_as_it_was() {
        let text = "-- é 🐘\r\n";
        let marked = format!("\u{feff}{text}");
        let little = utf16(&marked, u16::to_le_bytes);
        let big = utf16(&marked, u16::to_be_bytes);
        for file in [text.into(), marked.into_bytes(), little, big] {
            assert_eq!(decode(&file).unwrap(), text);
            assert_eq!(stream(&file).unwrap(), text.as_bytes());

            let form = Form::of(&file);
            let mut written = form.byte_order_mark().to_vec();
            form.encode(text.as_bytes(), &mut written).unwrap();
            assert_eq!(written, file);
        }
    }

    #[test]
    fn latin1_streams_untouched_and_spoils_no_utf8_beside_it() {
        let file = b"caf\xe9 caf\xc3\xa9";
        assert_eq!(stream(file).unwrap(), file);
        assert_eq!(decode(file).unwrap(), "caf\u{fffd} café");
    }

    #[test]
    fn a_nul_byte_anywhere_is_named() {
        let unmarked = utf16("drop table t", u16::to_le_bytes);
        let appended = [&vec![b' '; 1 << 20][..], &unmarked].concat();
        for file in [unmarked, appended] {
            for error in [stream(&file).unwrap_err(), decode(&file).unwrap_err()] {
                assert!(error.to_string().contains("NUL bytes"));
            }
        }
    }

    #[test]
    fn a_surrogate_pair_may_straddle_two_blocks() {
        let units = BLOCK as usize / 2;
        for padding in units - 2..=units {
            let text = "x".repeat(padding) + "🐘";
            let file = utf16(&format!("\u{feff}{text}"), u16::to_le_bytes);
            assert_eq!(stream(&file).unwrap(), text.as_bytes());
        }
    }

    #[test]
    fn damaged_utf16_fails_a_stream_but_not_a_small_file() {
        let half_a_unit = b"\xff\xfea\0\n".as_slice();
        let half_a_pair = b"\xff\xfea\0\x3d\xd8".as_slice();
        for (file, text) in [(half_a_unit, "a\u{fffd}"), (half_a_pair, "a\u{fffd}")] {
            let error = stream(file).unwrap_err();
            assert!(error.to_string().contains("not valid UTF-16"));
            assert_eq!(decode(file).unwrap(), text);
        }
    }
}
