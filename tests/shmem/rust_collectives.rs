//! The Rust API: teams and their collectives.

use crate::common::{Launch, pattern};
use crate::on_every_set;
use ferry_shmem::{Op, Shmem, Team};

#[test]
fn collectives_work_on_the_world_and_on_teams() {
    on_every_set(5, |shmem, _| {
        let (world, array) = (shmem.world(), shmem.allocate::<u8>(1 << 20).unwrap());
        let backwards = world.split_strided(4, -2, 3).unwrap();
        assert_eq!(
            backwards.as_ref().map(Team::pe),
            [Some(2), None, Some(1), None, Some(0)][shmem.pe()]
        );
        let (row, column) = world.split_2d(2).unwrap();
        assert_eq!((row.pe(), column.pe()), (shmem.pe() % 2, shmem.pe() / 2));
        assert_eq!(column.translate(1, &world), Some(2 + shmem.pe() % 2));
        assert_eq!(world.translate((shmem.pe() + 2) % 5, &row), None);

        for team in [Some(world), backwards, Some(row), Some(column), Some(shmem.shared())] {
            for (team, len) in team.iter().flat_map(|team| [(team, 3), (team, 70_000)]) {
                let (me, size) = (team.pe(), team.size());
                let mut data = pattern(me, 5 * len);
                team.broadcast(size - 1, &mut data).unwrap();
                assert!(data == pattern(size - 1, 5 * len));

                let mut sums: Vec<_> = (0..len).map(|index| index + me).collect();
                team.reduce(Op::Sum, &mut sums).unwrap();
                assert!(sums.into_iter().eq((0..len).map(|it| it * size + size * (size - 1) / 2)));

                let mut got = vec![0; team.collect(&array, &pattern(me, len * me)).unwrap()];
                array.read(0, &mut got).unwrap();
                assert!(got.into_iter().eq((0..size).flat_map(|pe| pattern(pe, len * pe))));

                let blocks: Vec<_> = (0..size).flat_map(|pe| pattern(me * 8 + pe, len)).collect();
                team.alltoall(&array, &blocks).unwrap();
                let mut got = vec![0; size * len];
                array.read(0, &mut got).unwrap();
                assert!(got.into_iter().eq((0..size).flat_map(|pe| pattern(pe * 8 + me, len))));
            }
            shmem.world().sync().unwrap();
        }
    });
}

#[test]
fn nobody_leaves_a_barrier_early_and_a_teams_context_uses_its_numbers() {
    on_every_set(3, |shmem, _| {
        let team = shmem.world().split_strided(2, -1, 3).unwrap().unwrap();
        let (rounds, mut context) = (shmem.allocate::<u32>(6).unwrap(), team.context().unwrap());
        for round in 1..=100 {
            let half = round as usize % 2 * 3;
            for pe in 0..3 {
                context.put(&rounds, half + team.pe(), &[round * 10 + pe as u32], pe).unwrap();
            }
            context.barrier().unwrap();
            let expected = round * 10 + 2 - shmem.pe() as u32;
            assert!((0..3).all(|pe| rounds.load(half + pe).unwrap() == expected));
        }
    });
}

#[test]
fn teams_outnumber_the_flags_and_bad_ones_are_refused() {
    Launch::new(2).on(&["self,posix"]).run_bare(|set| {
        let shmem = Shmem::init(&set.config).unwrap();
        let (world, count) = (shmem.world(), shmem.allocate::<u32>(1).unwrap());
        let mut context = shmem.context().unwrap();
        for pass in 0..2 {
            let copy = |_| world.split_strided(0, 1, 2).unwrap().unwrap();
            for (team, round) in
                (0..1100).map(copy).collect::<Vec<_>>().iter().zip(pass * 1100 + 1..)
            {
                context.put(&count, 0, &[round], 1 - shmem.pe()).unwrap();
                team.sync().unwrap();
                assert!(count.load(0).unwrap() >= round);
            }
        }
        for (start, stride, size) in [(0, 1, 3), (2, 1, 1), (0, -1, 2), (0, 0, 2), (0, 1, 0)] {
            let error = world.split_strided(start, stride, size).unwrap_err().to_string();
            assert!(error.contains("are not a part of 2 PEs"), "{error}");
        }
        assert!(world.split_2d(0).is_err() && world.broadcast(2, &mut [0u8]).is_err());
        assert!(world.reduce(Op::BitAnd, &mut [1.0]).is_err());
        assert!(world.collect(&count, &[1]).is_err() && world.alltoall(&count, &[1]).is_err());
        drop((count, context));
        drop(world);
        shmem.finalize().unwrap();
    });
}
