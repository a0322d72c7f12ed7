/// Turns functions that take a [`Setup`](crate::harness::Setup) into tests named
/// `CASE::LINK::embedded` and `CASE::LINK::attached`.
///
/// `cases!(a, b)` covers every link, and `cases!(on [tcp, encrypted]: a, b)` only those given.
/// `shm_beside_verbs` and `tcp_beside_verbs` are for cases that need a device whatever the link.
macro_rules! cases {
    (on $links:tt: $($case:ident),+ $(,)?) => {
        $(cases!(@case $case $links);)+
    };
    ($($case:ident),+ $(,)?) => {
        cases!(on [shm, tcp, encrypted, verbs]: $($case),+);
    };

    (@case $case:ident [$($link:ident),+]) => {
        mod $case {
            $(mod $link {
                cases!(@link $link $case);
            })+
        }
    };

    (@link shm $case:ident) => { cases!(@clients $case Shm); };
    (@link tcp $case:ident) => { cases!(@clients $case Tcp); };
    (@link encrypted $case:ident) => { cases!(@clients $case Encrypted); };
    (@link verbs $case:ident) => { cases!(@device $case Verbs); };
    (@link shm_beside_verbs $case:ident) => { cases!(@device $case Shm); };
    (@link tcp_beside_verbs $case:ident) => { cases!(@device $case Tcp); };

    (@device $case:ident $link:ident) => {
        cases!(@clients $case $link #[ignore = "needs a verbs device"]);
    };
    (@clients $case:ident $link:ident $(#[$ignore:meta])?) => {
        use $crate::harness::{Kind, Link, Setup};

        #[test]
        $(#[$ignore])?
        fn embedded() {
            super::super::$case(Setup::new(Link::$link, Kind::Embedded));
        }

        #[test]
        $(#[$ignore])?
        fn attached() {
            super::super::$case(Setup::new(Link::$link, Kind::Attached));
        }
    };
}
