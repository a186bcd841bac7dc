//! Joining the fragments of a frame that is longer than its lane takes. They come in order.

use crate::base::bytes::Buffer;
use crate::wire::Malformed;

/// The fragments of one sender that have come so far.
#[derive(Default)]
pub(crate) struct Reassembly(Option<Buffer>);

impl Reassembly {
    /// Returns the frame once it is whole. It takes a buffer from `fresh` for the first fragment.
    pub(crate) fn handle_fragment(
        &mut self,
        bytes: &[u8],
        is_last: bool,
        longest: usize,
        fresh: impl FnOnce() -> Buffer,
    ) -> Result<Option<Buffer>, Malformed> {
        let mut frame = self.0.take().unwrap_or_else(fresh);
        if frame.len() + bytes.len() > longest {
            return Err(Malformed);
        }
        frame.push(bytes);
        self.0 = Some(frame);
        Ok(self.0.take_if(|_| is_last))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    fn split(bytes: &[u8], limit: usize) -> impl Iterator<Item = (&[u8], bool)> {
        let last = (bytes.len() - 1) / limit;
        bytes.chunks(limit).enumerate().map(move |(index, fragment)| (fragment, index == last))
    }

    proptest! {
        #![proptest_config(crate::proto::seeded())]

        #[test]
        fn frames_come_out_whole_once_and_in_order_up_to_a_loss(
            frames in vec(vec(any::<u8>(), 1..300), 1..8),
            limit in 1..320usize,
            arriving in 0..400usize,
        ) {
            let (mut reassembly, mut whole, mut ends) = (Reassembly::default(), Vec::new(), 0);
            for (bytes, is_last) in frames.iter().flat_map(|it| split(it, limit)).take(arriving) {
                prop_assert!((1..=limit).contains(&bytes.len()));
                let frame = reassembly.handle_fragment(bytes, is_last, 300, Buffer::default);
                whole.extend(frame.unwrap().map(|frame| frame.bytes().to_vec()));
                ends += usize::from(is_last);
            }
            prop_assert_eq!(&whole, &frames[..ends]);
            let fragments: usize = frames.iter().map(|frame| frame.len().div_ceil(limit)).sum();
            prop_assert_eq!(ends == frames.len(), arriving >= fragments);
        }
    }

    #[test]
    fn a_frame_that_never_ends_is_refused() {
        let mut reassembly = Reassembly::default();
        let mut add = || reassembly.handle_fragment(&[0; 40], false, 100, Buffer::default).is_ok();
        assert_eq!([add(), add(), add()], [true, true, false]);
    }
}
