//! The texts that people hand to the library.

use yonder_fuzz::Fuzz;

use crate::{Address, ClientId, MAX_NAME_LEN, key, names};

#[test]
fn key_files() {
    let line = format!("yonder-key-1:{}\n", "aB".repeat(32));
    let utf16 = format!("\u{feff}{line}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let rotating = format!("# ours\n{line}{} old\n", line.trim().replace('B', "0"));
    Fuzz::from([line.into_bytes(), utf16, rotating.into_bytes()]).run(|input| {
        let Ok(keys) = key::parse(input) else { return false };
        let shown = String::from_utf8_lossy(input)
            .to_lowercase()
            .replace(|c: char| !c.is_ascii_graphic(), "");
        let lines: Vec<_> =
            keys.iter().map(|key| format!("yonder-key-1:{}", hex::encode(key.secret))).collect();
        assert!(!lines.is_empty() && lines.iter().all(|line| shown.contains(line)));
        // Only a comment can hide anything.
        assert!(shown.contains('#') || shown.replace("old", "") == lines.concat());
        true
    });
}

/// Each text is tried as an id, an address, a name and a node's name.
#[test]
fn ids_and_names() {
    Fuzz::from(["00000000000000ab-1f", "tenant/name", "n1.rack_2", "host:7471"]).run(|input| {
        let text = String::from_utf8_lossy(input);
        let (id, full) = (text.parse::<ClientId>(), names::any_full_name("me", &text));
        assert_eq!(
            text.parse().map(Address::to_bytes).ok(),
            id.clone().map(ClientId::to_bytes).ok()
        );
        if let Ok(id) = id {
            assert_eq!(
                id.to_string().parse::<ClientId>().unwrap(),
                ClientId::from_bytes(id.to_bytes())
            );
            assert!(text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-'));
        }
        if let Ok(full) = &full {
            let parts: Vec<_> = full.split('/').collect();
            assert!(
                parts.len() == 2
                    && parts.iter().all(|part| (1..=MAX_NAME_LEN).contains(&part.len()))
            );
            assert_eq!(names::own_name("me", &text).ok(), (parts[0] == "me").then_some(parts[1]));
        }
        let node = names::check_node_name(&text);
        assert!(node.is_err() || !text.contains(['/', '\0']));
        for refusal in [id.err(), full.clone().err(), node.err()].into_iter().flatten() {
            let refusal = refusal.to_string();
            assert!(!refusal.contains(char::is_control) && refusal.len() < 4096, "{refusal}");
        }
        full.is_ok()
    });
}
