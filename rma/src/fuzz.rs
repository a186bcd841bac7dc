//! What the target in `fuzz/` does with an input. Test builds have it too, so that it cannot rot.

use crate::datatype::{Datatype, DatatypeError, Order};
use crate::memory::View;
use crate::reduce::Scalar;
use crate::service::Request;
use zerocopy::FromBytes;

const MARGIN: usize = 1024;
const EXPOSED: usize = 512;

/// The input is an operation as a peer sends it, or else the arguments of constructors.
pub fn datatype(input: &[u8]) {
    match input.split_first() {
        Some((choice, rest)) if choice % 2 == 0 => _ = carry_out(rest),
        Some((_, rest)) => _ = construct(&mut Numbers(rest)),
        None => {}
    }
}

/// What passes the target's checks stays within the window and the reply.
fn carry_out(input: &[u8]) -> Option<()> {
    let ([code, reply_len], rest) = <[u16; 2]>::read_from_prefix(input).ok()?;
    let (argument, body) = u64::read_from_prefix(rest).ok()?;
    let reply_len = usize::from(reply_len) % (EXPOSED + 1);
    let (mut window, mut reply) = ([0xa5u8; 2 * MARGIN + EXPOSED], [0x5au8; 2 * MARGIN + EXPOSED]);
    let view = View::Fixed(window.as_mut_ptr().wrapping_add(MARGIN), EXPOSED);
    let request = Request::decode(code, argument, body, reply_len);
    let request = request.filter(|request| request.check(&view).is_some());
    if let Some((_, _, span)) = Request::adjacent(code, argument, body, reply_len, &view) {
        assert!(request.is_some() && span.start >= 0 && span.end <= EXPOSED as isize);
    }
    let request = request?;
    for is_lock_free in [false, true] {
        // SAFETY: the check has passed, and the reply has room.
        let done =
            unsafe { request.carry_out(&view, reply.as_mut_ptr().add(MARGIN), is_lock_free) };
        assert!(done.is_ok());
    }
    for (memory, len, filler) in [(window, EXPOSED, 0xa5), (reply, reply_len, 0x5a)] {
        assert!(memory[..MARGIN] == [filler; MARGIN]);
        assert!(memory[MARGIN + len..][..MARGIN] == [filler; MARGIN]);
    }
    Some(())
}

/// Mostly small numbers, and some near each power of two.
struct Numbers<'a>(&'a [u8]);

impl Numbers<'_> {
    fn signed(&mut self) -> isize {
        let mut byte = || self.0.split_off_first().map_or(0, |&byte| byte as i8 as isize);
        match byte() {
            large @ 64.. => (1isize << (large - 64)).wrapping_add(byte()),
            small => small,
        }
    }

    fn count(&mut self) -> usize {
        self.signed().unsigned_abs()
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.count() % 8).map(|_| item(self)).collect()
    }
}

fn construct(from: &mut Numbers<'_>) -> Result<(), DatatypeError> {
    let scalar = |from: &mut Numbers<'_>| Scalar::ALL[from.count() % Scalar::ALL.len()];
    let block = |from: &mut Numbers<'_>| (from.count(), from.signed());
    let mut made = vec![Datatype::scalar(scalar(from)).clone()];
    while !from.0.is_empty() {
        let inner = &made[made.len() - 1];
        let next = match from.count() % 9 {
            0 => Datatype::contiguous(from.count(), inner)?,
            1 => Datatype::vector(from.count(), from.count(), from.signed(), inner)?,
            2 => Datatype::hindexed(&from.list(block), inner)?,
            3 => Datatype::indexed(&from.list(block), inner)?,
            4 => Datatype::resized(inner, from.signed(), from.signed())?,
            5 => Datatype::structure(
                &from.list(|from| (from.count(), from.signed(), &made[from.count() % made.len()])),
            )?,
            6 => {
                let [sizes, subsizes, starts] = [(); 3].map(|()| from.list(Numbers::count));
                Datatype::subarray(&sizes, &subsizes, &starts, Order::C, inner)?
            }
            7 => {
                let runs = from.list(|from| (from.signed(), from.count() % 4096));
                let element = (from.count() > 0).then(|| scalar(from));
                Datatype::from_runs(runs, element, from.signed(), from.signed())?
            }
            _ => Datatype::scalar(scalar(from)).clone(),
        };
        check_strides(&next, from.count(), from.count());
        made.push(next);
    }
    Ok(())
}

/// Any piece of the packed stream comes whole, and from within the span that bounds checks use.
fn check_strides(datatype: &Datatype, count: usize, start: usize) {
    let Some(whole) = datatype.span(count) else { return };
    let range = start..start.saturating_add(100).min(datatype.size() * count);
    let mut bytes = 0;
    for stride in datatype.strides(count, range.clone()) {
        let span = stride.span().unwrap();
        assert!(span.is_empty() || (whole.start <= span.start && span.end <= whole.end));
        bytes += stride.bytes().unwrap();
    }
    assert_eq!(bytes, range.len());
}

#[test]
fn the_target_runs() {
    datatype(&[1, 4, 1, 3, 2, 5, 2, 7]);
    assert_eq!(carry_out(&[0, 0, 0, 0, 8, 0, 0, 0, 0, 0, 0, 0, 1, 2, 3]), Some(()));
}
