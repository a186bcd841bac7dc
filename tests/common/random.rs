//! Seeded numbers that every rank can draw alike.

/// SplitMix64.
pub struct Random(u64);

impl Random {
    /// One of many streams of the seed in `FERRY_TEST_SEED`, or of a fixed one.
    pub fn new(stream: usize) -> Self {
        let seed = std::env::var("FERRY_TEST_SEED")
            .map_or(1u64, |text| text.parse().expect("FERRY_TEST_SEED is a number"));
        Self(seed << 32 ^ stream as u64)
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let x = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (x ^ x >> 31) as usize % limit
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Below `1 << bits`, each order of magnitude being as likely.
    pub fn size(&mut self, bits: usize) -> usize {
        let bits = self.below(bits + 1);
        self.below(1 << bits)
    }
}
