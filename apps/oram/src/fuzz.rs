//! State files whose checksum is right, and whose fields may be anything.

use yonder_fuzz::Fuzz;

use crate::state::State;

const SAMPLE: &[u8] = include_bytes!("../samples/1.state");

#[test]
fn state_files() {
    Fuzz::from([&SAMPLE[..SAMPLE.len() - 4]]).mutations(5000).run(|body| {
        let file = [body, &crc32c::crc32c(body).to_le_bytes()].concat();
        let Ok(mut state) = State::read(&file[..]) else { return false };
        // Whatever is accepted is what a save would have written.
        if let Some(former) = state.generation.checked_sub(1) {
            state.generation = former;
            assert_eq!(state.encode_next(state.is_open), file);
        }
        true
    });
}
