//! What a stranger can send to a node's port before it has proved the key.

use yonder_fuzz::Fuzz;

use super::Tls;
use crate::fixtures::Far;

/// The seed is the opening of a dialler with the right key, which is no use to one that replays it.
#[test]
fn handshakes() {
    let (tls, (far, stream), mut opening) = (Tls::new(&[[7; 32]]).unwrap(), Far::pair(), vec![]);
    tls.dial(stream).unwrap().flush().unwrap();
    far.receive(&mut opening);
    let record = [&[0x17, 3, 3, 0, 32][..], &[9; 32]].concat();
    Fuzz::from([[&opening[..], &record[..20]].concat(), opening]).mutations(300).run(|input| {
        let ((far, stream), mut answer) = (Far::pair(), vec![]);
        let mut stream = tls.accept(stream).unwrap();
        stream.write(b"a secret");
        far.send(input);
        while stream.fill().is_ok_and(|came| came) && stream.flush().is_ok() {}
        far.receive(&mut answer);
        assert!(stream.input().is_empty(), "a stranger's bytes came through");
        assert!(!answer.windows(8).any(|part| part == b"a secret"));
        answer.len() > 100
    });
}
