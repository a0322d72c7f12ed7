//! What `stats` counts about items. Each partition's lock guards a set, so counting shares nothing.

macro_rules! counters {
    ($($name:ident)*) => {
        #[derive(Debug, Default, Clone)]
        pub struct Counters {
            $(pub $name: u64,)*
        }

        impl Counters {
            pub fn add(&mut self, other: &Self) {
                $(self.$name += other.$name;)*
            }

            pub fn named(&self) -> impl Iterator<Item = (&'static str, u64)> {
                [$((stringify!($name), self.$name),)*].into_iter()
            }
        }
    };
}

counters! {
    cmd_get cmd_set cmd_touch cmd_meta
    get_hits get_misses get_expired
    delete_misses delete_hits incr_misses incr_hits decr_misses decr_hits
    cas_misses cas_hits cas_badval touch_hits touch_misses
    store_too_large store_no_memory total_items
    expired_unfetched evicted_unfetched evictions evicted_nonzero reclaimed crawler_reclaimed
}
