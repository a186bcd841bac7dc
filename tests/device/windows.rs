//! Windows on a GPU, and a GPU's buffers in any window.

use crate::common::{Traffic, pattern, scaled};
use crate::{assert_refused, assert_way, download, on_gpus, upload, way_on};
use ferry::device::{self, Memory};
use ferry::window::raw::{Assertions, Items, Part, Place, RawWindow};
use ferry::window::{self, Datatype, Flavor, Hints, Lock, Op};
use ferry::{Context, Job};
use zerocopy::IntoBytes;

const NOTHING: Assertions = Assertions::empty();
pub const SIZE: usize = 400_000;

/// A window of bytes.
pub struct Fixture {
    pub window: RawWindow,
    /// The displacement of rank 1's first byte.
    pub start: usize,
    own: *mut u8,
    _memory: (Memory, Vec<u8>),
}

impl Fixture {
    pub fn new(job: &Job, ctx: &mut Context, flavor: Flavor, is_on_gpu: bool) -> Self {
        let mut memory = (Memory::new(0, SIZE).unwrap(), vec![0u8; SIZE]);
        let mut own = if is_on_gpu { memory.0.as_ptr() } else { memory.1.as_mut_ptr() };
        let hint = format!("window_memory={}", device::kind_of(own));
        let part = match flavor {
            Flavor::Allocate => Part::allocate(SIZE, 1),
            // SAFETY: the memory outlives the window.
            Flavor::Create => unsafe { Part::create(own, SIZE, 1) },
            _ => Part::dynamic(),
        };
        let (hints, mut start) = (Hints::new(job.engine()).with(&hint).unwrap(), [0]);
        let window = RawWindow::new(ctx.into(), job.world(), part, &hints).unwrap();
        if flavor == Flavor::Dynamic {
            // SAFETY: as above.
            unsafe { window.attach(own, SIZE).unwrap() };
            start = [own.addr()];
            job.world().broadcast(ctx, 1, &mut start).unwrap();
        } else {
            own = window.base();
        }
        assert_eq!(device::kind_of(own) != ferry::MemoryKind::Host, is_on_gpu);
        Self { window, start: start[0], own, _memory: memory }
    }

    fn bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0; SIZE];
        // SAFETY: both have that size.
        unsafe { device::copy(self.own, bytes.as_mut_ptr(), SIZE).unwrap() };
        bytes
    }
}

fn in_every_window(job: &Job, ctx: &mut Context, mut body: impl FnMut(&mut Context, &Fixture)) {
    for flavor in [Flavor::Allocate, Flavor::Create, Flavor::Dynamic] {
        for is_on_gpu in [true, false] {
            println!("{flavor:?}, on a GPU: {is_on_gpu}");
            let fixture = Fixture::new(job, ctx, flavor, is_on_gpu);
            body(ctx, &fixture);
            fixture.window.free(ctx.into()).unwrap();
        }
    }
}

/// The blocks' number, length and stride.
type Shape = (usize, usize, usize);

fn datatype((count, len, stride): Shape) -> Datatype {
    Datatype::vector(count, len, stride as isize, Datatype::of::<u8>()).unwrap()
}

fn offsets((count, len, stride): Shape) -> impl Iterator<Item = usize> {
    (0..count).flat_map(move |block| block * stride..block * stride + len)
}

#[test]
fn adjacent_and_strided_bytes_move_between_any_kinds() {
    const PAIRS: [(Shape, Shape); 6] = [
        ((1, 8, 8), (1, 8, 8)),
        ((1, 300_000, 300_000), (1, 300_000, 300_000)),
        ((1, 30_000, 30_000), (3000, 10, 25)),
        ((3000, 10, 17), (1, 30_000, 30_000)),
        ((100, 300, 301), (3000, 10, 12)),
        ((4, 70_000, 90_000), (4, 70_000, 80_000)),
    ];
    on_gpus(2).run(|job, ctx, _| {
        let (mut data, mut zeros) = (pattern(1, SIZE + 100), vec![0u8; SIZE]);
        let (on_gpu, back) = (upload(0, &data), Memory::new(0, SIZE).unwrap());
        let buffers = [(on_gpu.as_ptr(), back.as_ptr()), (data.as_mut_ptr(), zeros.as_mut_ptr())];
        in_every_window(job, ctx, |ctx, it @ Fixture { window, start, .. }| {
            let mut model = vec![0; SIZE];
            let cases = PAIRS.into_iter().flat_map(|pair| buffers.map(|it| (pair, it)));
            for (shift, ((ours, theirs), (from, into))) in cases.enumerate() {
                let (types, mut got) = ([ours, theirs].map(datatype), vec![0; SIZE]);
                let place = Place::new(1, start + 3, 1, &types[1]);
                let items = |base: *mut u8| Items::new(base, 1, &types[0]);
                // SAFETY: the buffers have room, and are left alone until each fence.
                unsafe {
                    device::copy(got.as_ptr(), into, SIZE).unwrap();
                    window.fence(ctx.into(), NOTHING).unwrap();
                    if job.rank() == 0 {
                        window
                            .put(ctx.into(), items(from.wrapping_add(shift)), place, None)
                            .unwrap();
                    }
                    window.fence(ctx.into(), NOTHING).unwrap();
                    window.get(ctx.into(), items(into), place, None).unwrap();
                    window.fence(ctx.into(), NOTHING).unwrap();
                    device::copy(into, got.as_mut_ptr(), SIZE).unwrap();
                }
                let mut expected = vec![0; SIZE];
                for (ours, theirs) in offsets(ours).zip(offsets(theirs)) {
                    (expected[ours], model[3 + theirs]) = (data[shift + ours], data[shift + ours]);
                }
                assert!(got == expected, "{ours:?} from {theirs:?}");
                assert!(job.rank() == 0 || it.bytes() == model, "{ours:?} to {theirs:?}");
            }
        });
    });
}

#[test]
fn adjacent_bytes_take_the_way_of_their_lane() {
    on_gpus(2).run(|job, ctx, set| {
        for flavor in [Flavor::Allocate, Flavor::Create, Flavor::Dynamic] {
            let it = Fixture::new(job, ctx, flavor, true);
            let (data, byte) = (upload(0, &pattern(1, SIZE)), Datatype::of::<u8>());
            let (window, traffic) = (&it.window, Traffic::from_now(job.engine()));
            if job.rank() == 0 {
                let (source, place) =
                    (Items::new(data.as_ptr(), SIZE, byte), Place::new(1, it.start, SIZE, byte));
                window.start(ctx.into(), &[1], NOTHING).unwrap();
                // SAFETY: the memory outlives the epoch.
                unsafe { window.put(ctx.into(), source, place, None).unwrap() };
                window.complete(ctx.into()).unwrap();
                // No NIC is given memory that may be detached.
                let by_calls = flavor == Flavor::Dynamic && crate::has_verbs();
                assert_way(
                    &traffic,
                    set,
                    if by_calls { ferry::Counter::Calls } else { way_on(set) },
                );
            } else {
                window
                    .post(ctx.into(), &[0], NOTHING)
                    .and_then(|()| window.wait(ctx.into()))
                    .unwrap();
                assert!(it.bytes() == pattern(1, SIZE));
            }
            window.free(ctx.into()).unwrap();
        }
    });
}

/// Both ranks sum into rank 1, from both kinds, and take tickets there.
#[test]
fn accumulates_of_all_ranks_count() {
    const WORDS: usize = 10_000;
    on_gpus(2).run(|job, ctx, _| {
        let (word, ones, rounds) = (Datatype::of::<u64>(), vec![1u64; WORDS], scaled(20).max(2));
        let spread = Datatype::vector(WORDS, 1, 2, word).unwrap();
        let (on_gpu, old) = (upload(0, ones.as_bytes()), Memory::new(0, 8).unwrap());
        let read_old = || u64::from_ne_bytes(download(&old).try_into().unwrap());
        in_every_window(job, ctx, |ctx, it @ Fixture { window, start, .. }| {
            let (one_word, mut tickets) = (|at: usize| Place::new(1, start + 8 * at, 1, word), [0]);
            for round in 0..rounds {
                let from = [ones.as_ptr().cast(), on_gpu.as_ptr().cast_const()][round % 2];
                let (all, result) =
                    (Place::new(1, *start, 1, &spread), Items::new(old.as_ptr(), 1, word));
                window.lock(ctx.into(), 1, Lock::Shared, NOTHING).unwrap();
                // SAFETY: the buffers outlive the epoch.
                unsafe {
                    window
                        .accumulate(
                            ctx.into(),
                            Op::Sum,
                            Items::new(from, WORDS, word),
                            None,
                            all,
                            None,
                        )
                        .unwrap();
                    window
                        .accumulate(
                            ctx.into(),
                            Op::Sum,
                            Items::new(from, 1, word),
                            Some(result),
                            one_word(1),
                            None,
                        )
                        .unwrap();
                }
                window.unlock(ctx.into(), 1).unwrap();
                tickets[0] += read_old();
            }
            window.lock_all(ctx.into(), NOTHING).unwrap();
            // SAFETY: as above.
            unsafe {
                window
                    .compare_swap(
                        ctx.into(),
                        [0; 8].as_ptr(),
                        on_gpu.as_ptr(),
                        old.as_ptr(),
                        one_word(3),
                        None,
                    )
                    .unwrap()
            };
            window.unlock_all(ctx.into()).unwrap();
            let (mut sums, total) = ([tickets[0], read_old()], 2 * rounds as u64);
            job.world().allreduce(ctx, &mut sums, u64::wrapping_add).unwrap();
            assert_eq!(sums, [total * (total - 1) / 2, 1]);
            let mut expected = [total, 0].repeat(WORDS);
            (expected[1], expected[3]) = (total, 1);
            assert!(job.rank() == 0 || it.bytes().starts_with(expected.as_bytes()));
        });
    });
}

#[test]
fn a_typed_window_is_read_and_written_but_never_lent() {
    on_gpus(2).run(|job, ctx, _| {
        let hints = Hints::new(job.engine()).with("window_memory=cuda").unwrap();
        let mut open = |memory| window::Window::<u32>::new(&mut *ctx, job.world(), memory, &hints);
        assert_refused(open(window::Memory::Shared(4)).map(drop), "cannot load and store");
        let (mut window, other) = (open(window::Memory::Allocate(4)).unwrap(), 1 - job.rank());
        window.write(0, &[1, 2, 3, 4]).unwrap();
        window
            .fence(&mut *ctx, |epoch| epoch.accumulate(other, 1, &[10, 10], Op::Product))
            .unwrap();
        let mut own = [0; 4];
        window.read(0, &mut own).unwrap();
        assert_eq!(own, [1, 20, 30, 4]);
        assert_refused(window.exclusive(&mut *ctx, |_| ()), "cannot be lent");
        window.free(ctx).unwrap();
    });
}
