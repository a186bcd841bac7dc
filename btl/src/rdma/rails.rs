//! The rails to a peer: pairs of devices that a context may use side by side.
//!
//! The first carries its *main* link, with all that must keep its order. RDMA, and the stripes of
//! a large transfer, go by *side* links, which only a fence or a flush orders against the main one.

use super::Way;
use crate::context::{Core, LinkId};
use crate::engine::Peer;
use crate::memory::Front;
use crate::{Context, Error, Port, Rank, Remote, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rail {
    pub(crate) lane: usize,
    pub(crate) peers_lane: usize,
}

#[derive(Default)]
pub(crate) struct Rails {
    /// Each is made on first use.
    by_rank: Vec<Option<Box<Toward>>>,
    /// By lane, into its registration cache.
    pub(super) fronts: Vec<Option<Front>>,
}

struct Toward {
    /// Empty if the peer cannot be reached.
    rails: Vec<Rail>,
    /// Each with whether it is for RDMA.
    side_links: Vec<(Rail, bool, LinkId)>,
}

impl Rails {
    #[inline]
    pub(crate) fn side_links(&self, rank: Rank) -> impl Iterator<Item = LinkId> {
        let toward = self.by_rank.get(rank).and_then(Option::as_deref);
        toward.map_or(&[][..], |toward| &toward.side_links).iter().map(|link| link.2)
    }
}

impl Core {
    fn toward(&mut self, remote: &Remote) -> &mut Toward {
        let rank = remote.rank();
        if self.rails.by_rank.len() <= rank {
            self.rails.by_rank.resize_with(rank + 1, || None);
        }
        let toward = self.rails.by_rank[rank].take().unwrap_or_else(|| {
            let routes = self.routes(rank, &remote.peer.record).unwrap_or_default();
            Box::new(Toward { rails: self.rails_among(&routes), side_links: Vec::new() })
        });
        self.rails.by_rank[rank].insert(toward)
    }

    /// The best route, and its equals on the other devices that the config names. Each context
    /// starts at another, which spreads them over the devices.
    pub(crate) fn rails_among(&self, routes: &[(usize, usize)]) -> Vec<Rail> {
        let (lanes, mut rails) = (&self.engine.lanes, Vec::<Rail>::new());
        for &(lane, peers_lane) in routes {
            let is_equal =
                rails.first().is_none_or(|best| lanes[best.lane].stripes_with(&lanes[lane]));
            if is_equal
                && rails.iter().all(|rail| rail.lane != lane && rail.peers_lane != peers_lane)
            {
                rails.push(Rail { lane, peers_lane });
            }
        }
        let first = self.info.id.checked_rem(rails.len()).unwrap_or(0);
        rails.rotate_left(first);
        rails
    }

    /// Every pair of NICs that does RDMA toward a peer, even if another route is better.
    pub(super) fn nic_rails(&self, peer: &Peer) -> Vec<Rail> {
        let routes = self.routes(peer.rank, &peer.record).unwrap_or_default().into_iter();
        let by_nic = routes.filter(|route| self.engine.lanes[route.0].does_rdma());
        by_nic.map(|(lane, peers_lane)| Rail { lane, peers_lane }).collect()
    }

    /// For a region that is neither mapped nor copied to.
    #[inline(never)]
    pub(super) fn way_over_rails(&mut self, remote: &Remote, len: usize) -> Way {
        if remote.key.is_device() {
            return Way::Rdma;
        }
        let rails = self.rails_for(remote, len);
        let first = (rails > 0).then(|| self.rail(remote, 0).lane);
        let does_rdma = first.is_some_and(|lane| self.engine.lanes[lane].does_rdma());
        if does_rdma && len >= self.engine.config.rdma_threshold {
            Way::Rdma
        } else if rails > 1 {
            Way::Striped
        } else {
            Way::Requests
        }
    }

    /// How many rails share a transfer of this length.
    pub(super) fn rails_for(&mut self, remote: &Remote, len: usize) -> usize {
        let most = if len >= self.engine.config.stripe_threshold { usize::MAX } else { 1 };
        self.toward(remote).rails.len().min(most)
    }

    pub(super) fn rail(&mut self, remote: &Remote, index: usize) -> Rail {
        self.toward(remote).rails[index]
    }

    pub(super) fn side_link(
        &mut self,
        remote: &Remote,
        rail: Rail,
        for_rdma: bool,
    ) -> Result<LinkId> {
        let known =
            self.toward(remote).side_links.iter().find(|link| (link.0, link.1) == (rail, for_rdma));
        if let Some(&(.., id)) = known {
            return Ok(id);
        }
        let id = self.connect_side(remote.peer.clone(), rail, for_rdma)?;
        self.links[id].stream.is_side = true;
        self.toward(remote).side_links.push((rail, for_rdma, id));
        Ok(id)
    }
}

impl Context {
    /// Before a side link is used: waits for the requests that a fence has put before it.
    pub(super) fn honour_fence(&mut self, remote: &Remote) -> Result<()> {
        let id = self.core.link(Port::service(remote.rank()))?;
        let fenced = self.core.links[id].stream.fenced;
        if self.core.standing(id).done < fenced {
            self.core.ask_for_acknowledgement(id, false);
            self.wait_for_operations(|context| context.core.standing(id).done >= fenced);
        }
        self.core.links[id].check()
    }

    /// The links of requests that a transfer is dealt out to, the main one first.
    pub(super) fn stripes(
        &mut self,
        remote: &Remote,
        main: LinkId,
        len: usize,
    ) -> Result<Vec<LinkId>> {
        self.honour_fence(remote)?;
        let mut links = vec![main];
        while links.len() < self.core.rails_for(remote, len) {
            let rail = self.core.rail(remote, links.len());
            match self.open_side_link(remote, rail) {
                // Its address leads nowhere, or to another engine. The other rails do its part.
                Err(Error::Unreachable { .. }) => {
                    let toward = self.core.toward(remote);
                    toward.rails.retain(|&it| it != rail);
                    toward.side_links.retain(|link| (link.0, link.1) != (rail, false));
                }
                id => links.push(id?),
            }
        }
        Ok(links)
    }

    fn open_side_link(&mut self, remote: &Remote, rail: Rail) -> Result<LinkId> {
        let id = self.core.side_link(remote, rail, false)?;
        if self.core.links[id].is_connecting() {
            self.wait_for_operations(|context| !context.core.links[id].is_connecting());
        }
        self.core.links[id].check().map(|()| id)
    }
}
