//! UCT calls a neighbour reachable whatever the kernel permits. So before a job relies on shared
//! memory, each rank tries the next one on its host: any wall between them cuts that ring.

use crate::endpoint::routes;
use crate::lane::discover::Unusable;
use crate::{Engine, Rank};
use ferry_modex::{Host, Record};

/// A transport that the ranks of this host should do without.
pub(super) fn objection(
    engine: &Engine,
    hosts: &[Host],
    addresses: &[Vec<u8>],
) -> Option<Unusable> {
    let rank = engine.rank();
    let mut others = (rank + 1..hosts.len()).chain(0..rank);
    let next: Rank = others.find(|&other| hosts[other].shares_memory_with(&hosts[rank]))?;
    let record = Record::decode(&addresses[next]).ok()?;
    // Settings that differ make it unsafe even to connect, and end the job anyway.
    Record::decode(engine.address()).ok()?.check_compatible(&record).ok()?;
    let is_offered =
        |it: &&Unusable| record.lanes.iter().any(|lane| lane.transport == it.transport);
    if let Some(Unusable { transport, cause }) = engine.0.avoided.iter().find(is_offered) {
        let cause = format!("rank {rank} does without it: {cause}");
        return Some(Unusable { transport: transport.clone(), cause });
    }
    let (lane, cause) = routes::try_shared_memory(
        &mut engine.0.contexts.service()?.lock().endpoints.io,
        next,
        &record,
    )
    .err()?;
    Some(Unusable {
        transport: engine.process().lanes[lane].transport.clone(),
        cause: format!("rank {rank} cannot attach to rank {next} by it: {cause}"),
    })
}
