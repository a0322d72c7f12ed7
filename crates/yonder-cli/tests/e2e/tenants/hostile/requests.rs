//! Forged requests on a client's socket.

use yonder::ErrorKind::{InvalidInput, PermissionDenied, Stale};

use super::*;

links!([shm, tcp]: handles_tokens_and_buffers_are_each_clients_own);

fn handles_tokens_and_buffers_are_each_clients_own(link: Link) {
    withstand(link, |site, _| {
        // Not even those of a client of the same tenant can be named.
        let sibling = site.client("mallory", "n1");
        let (region, bytes) = stocked(&sibling, "own", 4096, &["n2"]);
        let service = sibling.serve("desk").unwrap().with_timeout(PATIENCE);
        let mut buffer = sibling.buffer(4096).unwrap();
        buffer.fill(7);

        let mut forger = Forger::attach(site, "n1");
        for number in (0..8).chain([u32::MAX.into()]) {
            assert_denied(forger.bind(number), &[Stale]);
            assert_denied(forger.ask(&[DEED, number, FREE, 0]), &[Stale]);
            assert_denied(forger.ask(&[CLOSE, number]), &[Stale]);
            assert_denied(forger.ask(&[LEND, 1, number, 0, 8, 1]), &[InvalidInput]);
            forger.ask(&[DROP_BUFFER, number]).unwrap();
            forger.ask(&[ERRAND, RELEASE, number]).unwrap();
        }
        assert_whole(&region, &bytes);
        assert_same(&buffer, &[7; 4096]);
        sibling.connect("desk").unwrap().send(b"still there").unwrap();
        assert_same(service.receive().unwrap().bytes(), b"still there");

        // The library would refuse this before it reached the daemon.
        let [public, own] = ["alice/public", "own"].map(|name| forger.open(name));
        assert_denied(forger.ask(&[DEED, public, FREE, 0]), &[PermissionDenied]);
        forger.ask(&[CLOSE, public]).unwrap();
        assert_denied(forger.bind(public), &[Stale]);
        forger.ask(&[DEED, own, FREE, 0]).unwrap();
        fails(region.read(0, &mut [0]), Stale);
    });
}
