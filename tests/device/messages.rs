//! Payloads that come from a GPU, or land on one.

use crate::common::{Traffic, bytes_of, open_all, pattern};
use crate::{SIZES, assert_way, download, on_gpus, sizes, upload, way_on};
use ferry::device::Memory;
use ferry::{Completion, Landing, Lines, RemoteAddress, Stage};

const TO_HOST: u16 = 0;
const TO_GPU: u16 = 1;

#[test]
fn payloads_of_both_kinds_land_in_both_and_keep_their_order() {
    for keys in ["checksum=off", "checksum=on"] {
        on_gpus(2).config(keys).run(|job, ctx, _| {
            let landing =
                |it: &ferry::Announcement<'_>| Landing::on_gpu(Memory::new(0, it.len + 1).unwrap());
            job.engine().place(TO_GPU, move |it| Some(landing(it))).unwrap();
            job.world().barrier(ctx).unwrap();
            let data = pattern(1, SIZES[SIZES.len() - 1] + 2);
            let (on_gpu, done) = (upload(0, &data), Completion::new());
            let cases = || sizes().flat_map(|len| [(len, 0), (len, 1)]).enumerate();
            for (tag, target) in [(TO_HOST, 1), (TO_GPU, 1), (TO_GPU, 0)] {
                for (number, (len, kind)) in cases().filter(|_| job.rank() == 0) {
                    let from = [data.as_ptr(), on_gpu.as_ptr()][kind].wrapping_add(kind);
                    let header = [number as u8];
                    let message =
                        ctx.message(target, tag).header(&header).count(Stage::Local, &done);
                    // SAFETY: the sources never change, and outlive the wait.
                    unsafe { message.start(from, len).unwrap() };
                }
                for (number, (len, kind)) in cases().filter(|_| job.rank() == target) {
                    let mut message = ctx.recv(tag).unwrap();
                    assert_eq!(message.header(), [number as u8]);
                    let (expected, landed) = (&data[kind..][..len], message.landing());
                    assert_eq!(
                        landed.map(|it| it.1),
                        (tag == TO_GPU && len >= 4096).then_some(len)
                    );
                    match message.take_landing::<Memory>() {
                        Some(memory) => assert!(download(&memory) == [expected, &[0]].concat()),
                        None => assert!(message.payload() == expected, "{len} bytes"),
                    }
                }
                ctx.wait(&done).and_then(|()| job.world().barrier(ctx)).unwrap();
            }
        });
    }
}

#[test]
fn a_payload_goes_from_gpu_to_gpu_by_the_way_of_its_lane() {
    const LEN: usize = 1 << 20;
    on_gpus(2).run(|job, ctx, set| {
        let placer = |_: &ferry::Announcement<'_>| Memory::new(0, LEN).ok().map(Landing::on_gpu);
        job.engine().place(TO_GPU, placer).unwrap();
        let (data, traffic) = (upload(0, &pattern(1, LEN)), Traffic::from_now(job.engine()));
        job.world().barrier(ctx).unwrap();
        if job.rank() == 0 {
            // SAFETY: the memory outlives the call.
            unsafe { ctx.message(1, TO_GPU).send_from(data.as_ptr(), LEN).unwrap() };
            data.write(0, &[0; LEN]).unwrap();
        } else {
            let landed = ctx.recv(TO_GPU).unwrap().take_landing().unwrap();
            assert!(download(&landed) == pattern(1, LEN));
            assert_way(&traffic, set, way_on(set));
        }
    });
}

#[test]
fn a_payload_is_at_its_address_when_its_message_arrives() {
    let protocols = ["address_protocol=auto", "address_protocol=rendezvous", "checksum=on"];
    for keys in protocols {
        on_gpus(2).config(keys).run(|job, ctx, _| {
            let (room, engine) = (SIZES[SIZES.len() - 1] + 64, job.engine());
            let (data, mut shift) = (pattern(1, room), 0);
            let on_gpu = upload(0, &data);
            for region in [engine.allocate_on_gpu(0, room).unwrap(), engine.allocate(room).unwrap()]
            {
                let address = RemoteAddress::from(open_all(job, ctx, &region)[1].key()).advance(7);
                for (len, from) in
                    sizes().flat_map(|len| [(len, data.as_ptr()), (len, on_gpu.as_ptr())])
                {
                    shift += 1;
                    if job.rank() == 0 {
                        let message = ctx.message(1, TO_HOST).to_address(address);
                        // SAFETY: the sources never change.
                        unsafe { message.send_from(from.wrapping_add(shift), len).unwrap() };
                    } else {
                        assert_eq!(ctx.recv(TO_HOST).unwrap().address(), Some((address, len)));
                        assert!(bytes_of(&region, 7, len) == data[shift..][..len], "{len} bytes");
                    }
                    job.world().barrier(ctx).unwrap();
                }
            }
        });
    }
}

#[test]
fn lines_of_both_kinds_are_gathered() {
    on_gpus(2).run(|job, ctx, _| {
        let (data, lines) = (pattern(1, 100_000), Lines { len: 70, stride: 100, count: 1000 });
        let on_gpu = upload(0, &data);
        let pieces = [(on_gpu.as_ptr().cast_const(), lines), (data.as_ptr(), lines)];
        // SAFETY: the lines lie in both.
        unsafe { ctx.message(1 - job.rank(), TO_HOST).gather_from(pieces).unwrap() };
        let packed = Vec::from_iter(data.chunks(100).flat_map(|line| &line[..70]).copied());
        assert!(ctx.recv(TO_HOST).unwrap().payload() == packed.repeat(2));
    });
}
