//! One message on its way in: where its bytes go, and whether they are right.

use super::Message;
use super::landing::{Announcement, LARGE};
use super::message::Elsewhere;
use super::pull::Pull;
use crate::bytes::{BufferPool, Span};
use crate::error::contain;
use crate::memory::DeviceRegion;
use crate::message::format::{Fate, Preface};
use crate::wire::Malformed;
use crate::{Engine, RemoteAddress, RemoteKey};

pub(super) struct Assembly {
    /// Set until an offered payload has been read. The inner one is out while it is worked on.
    /// It may expose the message's memory, so it is dropped first.
    pub(super) pull: Option<Option<Box<Pull>>>,
    pub(super) message: Message,
    pub(super) preface: Preface,
    /// Bytes of the payload that are still to come in frames.
    pub(super) missing: usize,
    /// The last part that the sender has written itself.
    pub(super) written: Option<RemoteKey>,
    /// Of the header and what has come so far.
    checksum: u32,
    /// Why the handler will not run. Further bytes are dropped.
    pub(super) failure: Option<Fate>,
}

impl Assembly {
    pub(super) fn new(message: Message, preface: Preface) -> Self {
        let in_frames = !preface.has(Preface::OFFERED | Preface::PUT);
        let checked = preface.has(Preface::CHECKED);
        Self {
            checksum: if checked { crc32c::crc32c(message.header()) } else { 0 },
            missing: if in_frames { preface.len as usize } else { 0 },
            message,
            preface,
            pull: None,
            written: None,
            failure: None,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.preface.len as usize
    }

    pub(super) fn is_over(&self) -> bool {
        self.missing == 0 && self.pull.is_none()
    }

    pub(super) fn fail(&mut self, fate: Fate) {
        self.failure.get_or_insert(fate);
    }

    pub(super) fn land_at(&mut self, address: RemoteAddress, engine: &Engine) {
        self.message.elsewhere = Some(Box::new(Elsewhere::Region(address, self.len())));
        let key = address.key();
        if !key.is_device() {
            self.in_region(address, engine, |_| {});
        } else if DeviceRegion::named(engine.id, key.slot, key.generation).is_none() {
            self.fail(Fate::STALE);
        }
    }

    /// Lets the tag's placer, if there is one, choose.
    pub(super) fn ask_for_landing(&mut self, engine: &Engine) {
        let (message, len) = (&self.message, self.len());
        let Some(placer) = (len >= LARGE).then(|| engine.handlers.placer(message.tag)).flatten()
        else {
            return;
        };
        let announcement = Announcement {
            source: message.source,
            tag: message.tag,
            header: message.header(),
            len,
        };
        match contain(|| placer(&announcement)) {
            Ok(None) => {}
            Ok(Some(landing)) if DeviceRegion::is_under(Span { ptr: landing.start, len }) => {
                self.fail(Fate::lands_in(DeviceRegion::kind_of(Span { ptr: landing.start, len })));
            }
            Ok(Some(mut landing)) if landing.len >= len && !landing.start.is_null() => {
                landing.len = len;
                self.message.elsewhere = Some(Box::new(Elsewhere::Landing(landing)));
            }
            Ok(Some(_)) => self.fail(Fate::NO_ROOM),
            Err(_) => self.fail(Fate::PANICKED),
        }
    }

    /// Makes room for the payload behind the header.
    pub(super) fn reserve(&mut self, buffers: &mut BufferPool) {
        let header = self.message.header();
        let Some(mut buffer) = buffers.take_for(self.len().saturating_add(header.len())) else {
            return self.fail(Fate::NO_ROOM);
        };
        buffer.clear_aligning(header.len());
        buffer.push(header);
        buffers.give(std::mem::replace(&mut self.message.bytes, buffer));
    }

    /// Gives `access` the payload's first byte, while the region cannot go.
    pub(super) fn in_region(
        &mut self,
        address: RemoteAddress,
        engine: &Engine,
        access: impl FnOnce(*mut u8),
    ) {
        let (key, regions) = (address.key(), engine.regions.read());
        let end = address.offset().checked_add(self.len());
        match regions.get(key.slot, key.generation).filter(|_| !key.is_offer()) {
            Some(region)
                if key.engine == engine.id && end.is_some_and(|end| end <= region.len()) =>
            {
                access(region.address().wrapping_add(address.offset()))
            }
            _ => self.fail(Fate::STALE),
        }
    }

    /// Takes the payload's next bytes.
    pub(super) fn add(&mut self, bytes: &[u8], engine: &Engine) -> Result<(), Malformed> {
        let offset = self.len() - self.missing;
        self.missing = self.missing.checked_sub(bytes.len()).ok_or(Malformed)?;
        if self.failure.is_some() || bytes.is_empty() {
            return Ok(());
        }
        self.check(bytes);
        // SAFETY: the place has room for the whole payload, and these bytes lie within that.
        let write = |to: *mut u8| unsafe {
            crate::racing::copy(bytes.as_ptr(), to.add(offset), bytes.len())
        };
        match self.message.elsewhere.as_deref() {
            None => self.message.bytes.push(bytes),
            Some(Elsewhere::Landing(landing)) => write(landing.start),
            Some(&Elsewhere::Region(address, _)) => self.in_region(address, engine, write),
        }
        Ok(())
    }

    fn check(&mut self, bytes: &[u8]) {
        if self.preface.has(Preface::CHECKED) {
            self.checksum = crc32c::crc32c_append(self.checksum, bytes);
        }
    }

    /// Compares checksums, once the payload is there.
    pub(super) fn verify(&mut self, engine: &Engine) {
        if !self.preface.has(Preface::CHECKED) || self.failure.is_some() {
            return;
        }
        let mut sum = self.checksum;
        match self.message.address() {
            _ if !self.preface.has(Preface::OFFERED | Preface::PUT) => {}
            None => sum = crc32c::crc32c_append(sum, self.message.payload()),
            // A peer may write the region, so no slice is made of it.
            Some((address, len)) => self.in_region(address, engine, |start| {
                let mut piece = [0; 4096];
                for offset in (0..len).step_by(piece.len()) {
                    let piece = &mut piece[..(len - offset).min(4096)];
                    // SAFETY: `in_region` has checked the range.
                    unsafe {
                        crate::racing::copy(start.add(offset), piece.as_mut_ptr(), piece.len())
                    };
                    sum = crc32c::crc32c_append(sum, piece);
                }
            }),
        }
        if sum != self.preface.checksum {
            self.fail(Fate::CORRUPT);
        }
    }
}
