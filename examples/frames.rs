//! Each rank streams numbers to the next in frames, and adds up those that it gets where they lie:
//! `ferry run -n 2 -- frames`.

use ferry::Posted;

const NUMBER: ferry::Tag = 0;
const COUNT: u64 = 10_000;

pub(crate) fn main() -> ferry::Result<()> {
    let job = ferry::Job::init("")?;
    let mut ctx = job.context()?;
    let next = (job.rank() + 1) % job.size();
    let (mut sent, mut received, mut sum) = (0, 0, 0);
    while sent < COUNT || received < COUNT {
        let write = |frame: &mut [u8]| frame.copy_from_slice(&sent.to_le_bytes());
        // Busy means that nothing was sent. Polling makes the room.
        if sent < COUNT && ctx.send_frame(next, NUMBER, 8, None, write)? != Posted::Busy {
            sent += 1;
            continue;
        }
        ctx.poll_frames(|_, frame| {
            sum += frame.bytes().first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes));
            received += 1;
        })?;
    }
    println!("rank {} has the sum {sum}", job.rank());
    job.finalize(ctx)
}
