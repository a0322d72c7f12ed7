//! Encodings, line ends, compression and pipes.

use std::io::{self, Write};
use std::ops::ControlFlow::Break;
use std::os::fd::AsRawFd;

use flate2::write::GzEncoder;
use yonder_graph::files::ErrorKind;

use super::*;

fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut zipped = GzEncoder::new(vec![], flate2::Compression::fast());
    zipped.write_all(text.as_ref()).unwrap();
    zipped.finish().unwrap()
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(order).collect()
}

#[test]
fn every_encoding_and_line_end() {
    for (mark, end) in [("", "\n"), ("\u{feff}", "\r\n"), ("\u{feff}", "\r"), ("", "\r\r\n")] {
        let text = format!("{mark}Target\tSource{end}Tromsø\t𝔸{end}北京\tTromsø");
        for bytes in
            [text.clone().into(), utf16(&text, u16::to_le_bytes), utf16(&text, u16::to_be_bytes)]
        {
            file(gzip(&bytes)).is("Tromsø>北京 𝔸>Tromsø");
            file(bytes).is("Tromsø>北京 𝔸>Tromsø");
        }
    }
    let latin = file(b"from;to\nZ\xfcrich;Bern\n").is("Z\\xfcrich>Bern");
    assert_eq!(latin.read().unwrap().ids.find("Zürich"), Some(1));
    file([gzip("\u{feff}1 2\n"), gzip("\u{feff}2 3\n")].concat()).is("1>2 2>3");
    file("").is("");
}

#[test]
fn damage_is_named() {
    let mut zipped = gzip(many(|source, target| format!("{source} {target}")));
    let error = file(&zipped[..zipped.len() / 2]).read().unwrap_err().to_string();
    assert!(error.contains("graph.txt, line ") && error.contains("cut short"), "{error}");
    let sum = zipped.len() - 6;
    zipped[sum] ^= 1;
    assert!(file(zipped).read().unwrap_err().to_string().contains("damaged"));
    let wide = utf16(&"1 2\n".repeat(500), u16::to_le_bytes);
    file(&wide[..wide.len() - 1]).fails(500, "UTF-16 is cut short");
    file("a,b\nb,c\x1b[2J\n").fails(2, "`c\\u{1b}[2J` holds a control character");
    let folder = TempDir::new().unwrap();
    for path in [folder.path(), &folder.path().join("missing")] {
        let error = files::read(path, &Options::default(), |_| Continue(())).unwrap_err();
        assert_eq!((error.kind(), error.file()), (ErrorKind::Io, path.to_str()));
    }
}

#[test]
fn lines_are_counted_across_blocks() {
    // Five bytes a line, so that some block ends between the two bytes of a line end.
    file("1 2\r\n".repeat(400_000) + "1 x\r\n").fails(400_001, "`x`");
    let long = "x\n".repeat(300_000);
    file(format!("from,to,note\n1,2,a\n2,3,\"{long}\"\n3,,\n")).fails(300_004, "no target");
}

#[test]
fn progress_is_told_and_can_stop_a_silent_pipe() {
    let (file, mut last) = (file("1 2\n"), None);
    let watch = |it: files::Progress| {
        last = Some((it.bytes, it.total_bytes));
        Continue(())
    };
    files::read(file.folder.path().join(file.name), &file.options, watch).unwrap();
    assert_eq!(last, Some((4, Some(4))));
    let (reader, _writer) = io::pipe().unwrap();
    let outcome =
        files::read(format!("/dev/fd/{}", reader.as_raw_fd()), &file.options, |_| Break(()));
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Interrupted);
}
