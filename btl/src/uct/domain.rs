//! Components, their memory domains, and the devices of those.

use super::name_in;
use super::status::{Failure, attempt};
use crate::base::MemoryKind;
use ferry_uct_sys as sys;
use std::ffi::{CStr, CString, c_void};
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

/// A memory domain that may be opened.
#[derive(Clone)]
pub(crate) struct DomainName {
    pub(crate) component: String,
    pub(crate) name: String,
    pub(super) handle: sys::uct_component_h,
}

pub(crate) struct Domain {
    pub(crate) id: DomainName,
    pub(super) handle: sys::uct_md_h,
    flags: u64,
    /// The memory types that it registers, a bit each.
    memory_types: u64,
    /// Whether it registers a GPU's memory by a descriptor, which needs no driver of its own.
    pub(crate) takes_dmabuf: bool,
    pub(crate) key_size: usize,
    pub(crate) max_allocation: usize,
    pub(crate) max_registration: usize,
}

// SAFETY: components are static, and UCT lets any thread use a memory domain.
unsafe impl Send for Domain {}
// SAFETY: as above.
unsafe impl Sync for Domain {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeviceKind {
    Loopback,
    SharedMemory,
    Network,
    Accelerator,
}

/// Keys of UCX, without their prefix, and their values.
pub(crate) type Tuning = &'static [(&'static CStr, &'static CStr)];

/// One transport on one device.
#[derive(Clone)]
pub(crate) struct Device {
    pub(crate) domain: Arc<Domain>,
    pub(crate) transport: String,
    pub(crate) name: String,
    pub(crate) kind: DeviceKind,
    /// Settings of the transport that differ from UCX's defaults.
    pub(crate) tuning: Tuning,
    /// Whether an interface makes System V segments that the user's group may attach.
    pub(crate) opens_to_group: bool,
    /// Each port of a bond is a path, and the endpoints of all contexts take them in turn.
    pub(crate) next_path: Arc<AtomicU32>,
}

/// A component's name, with its domains or the reason why it will not list them.
type Component = (String, Result<Vec<DomainName>, Failure>);

impl DomainName {
    pub(crate) fn all() -> Result<Vec<Component>, Failure> {
        let (mut list, mut count) = (null_mut(), 0);
        // SAFETY: UCT hands out an array of `count` static handles, released after the copy.
        let components = unsafe {
            attempt(|| sys::uct_query_components(&mut list, &mut count))?;
            let components = std::slice::from_raw_parts(list, count as usize).to_vec();
            sys::uct_release_component_list(list);
            components
        };
        Ok(components.into_iter().map(Self::of_component).collect())
    }

    fn of_component(handle: sys::uct_component_h) -> Component {
        let mut attr = sys::uct_component_attr_t::default();
        let query = |attr: &mut sys::uct_component_attr_t, field| {
            attr.field_mask = u64::from(field);
            // SAFETY: the handle is static, and `md_resources` has room whenever it is asked for.
            attempt(|| unsafe { sys::uct_component_query(handle, attr) })
        };
        let named = query(&mut attr, sys::UCT_COMPONENT_ATTR_FIELD_NAME);
        let component = name_in(&attr.name);
        let domains = named.and_then(|()| {
            query(&mut attr, sys::UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT)?;
            let mut found = vec![Default::default(); attr.md_resource_count as usize];
            attr.md_resources = found.as_mut_ptr();
            query(&mut attr, sys::UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES)?;
            let domain = |found: &sys::uct_md_resource_desc_t| Self {
                component: component.clone(),
                name: name_in(&found.md_name),
                handle,
            };
            Ok(found.iter().map(domain).collect())
        });
        (component, domains)
    }

    pub(crate) fn open(&self) -> Result<Arc<Domain>, Failure> {
        let name = c_string(&self.name);
        let (mut config, mut handle) = (null_mut(), null_mut());
        let mut attr = sys::uct_md_attr_t::default();
        // SAFETY: each handle is used only after the call that makes it has succeeded.
        unsafe {
            attempt(|| sys::uct_md_config_read(self.handle, null(), null(), &mut config))?;
            let mut settings = Settings(config.cast());
            // Up to UCX 1.15 a NIC's domain has a cache of its own, which would keep a dropped
            // region open to peers, and install memory hooks unasked.
            settings.set(c"REG_METHODS", c"direct");
            // Else a GPU's domain does not say where a large allocation ends.
            settings.set(c"REG_WHOLE_ALLOC", c"on");
            // It may start UCX's thread.
            let open = || sys::uct_md_open(self.handle, name.as_ptr(), config, &mut handle);
            attempt(|| crate::base::os::with_signals_blocked(open))?;
            drop(settings);
            attempt(|| sys::uct_md_query(handle, &mut attr))
                .inspect_err(|_| sys::uct_md_close(handle))?;
        }
        let limit = |flag, bytes| if attr.cap.flags & u64::from(flag) != 0 { bytes } else { 0 };
        Ok(Arc::new(Domain {
            id: self.clone(),
            handle,
            flags: attr.cap.flags,
            memory_types: attr.cap.reg_mem_types,
            // SAFETY: it only reads the attributes.
            takes_dmabuf: unsafe { sys::ferry_uct_takes_dmabuf(&attr) } != 0,
            key_size: attr.rkey_packed_size,
            max_allocation: limit(sys::UCT_MD_FLAG_ALLOC, attr.cap.max_alloc as usize),
            max_registration: limit(sys::UCT_MD_FLAG_REG, attr.cap.max_reg),
        }))
    }
}

impl Domain {
    /// Whether a peer can map what this domain allocates.
    pub(crate) fn maps(&self) -> bool {
        self.max_allocation > 0 && self.flags & u64::from(sys::UCT_MD_FLAG_RKEY_PTR) != 0
    }

    /// Whether memory must be registered before a zero-copy transfer.
    pub(crate) fn needs_registration(&self) -> bool {
        self.flags & u64::from(sys::UCT_MD_FLAG_NEED_MEMH) != 0
    }

    /// Whether it registers memory of this kind.
    pub(crate) fn takes(&self, kind: MemoryKind) -> bool {
        self.memory_types & 1 << super::device_memory::memory_type(kind) != 0
    }

    pub(crate) fn devices(self: &Arc<Self>) -> Result<Vec<Device>, Failure> {
        let (mut list, mut count) = (null_mut(), 0);
        // SAFETY: the domain is open.
        attempt(|| unsafe { sys::uct_md_query_tl_resources(self.handle, &mut list, &mut count) })?;
        let device = |index| {
            // SAFETY: the list has `count` entries.
            let found = unsafe { &*list.add(index) };
            Device {
                domain: self.clone(),
                transport: name_in(&found.tl_name),
                name: name_in(&found.dev_name),
                tuning: &[],
                opens_to_group: false,
                // The ranks of a host start at different ones.
                next_path: Arc::new(std::process::id().into()),
                kind: match found.dev_type {
                    sys::UCT_DEVICE_TYPE_SELF => DeviceKind::Loopback,
                    sys::UCT_DEVICE_TYPE_SHM => DeviceKind::SharedMemory,
                    sys::UCT_DEVICE_TYPE_NET => DeviceKind::Network,
                    _ => DeviceKind::Accelerator,
                },
            }
        };
        let devices = (0..count as usize).map(device).collect();
        // SAFETY: nothing points into the list any more.
        unsafe { sys::uct_release_tl_resource_list(list) };
        Ok(devices)
    }
}

impl Drop for Domain {
    fn drop(&mut self) {
        // SAFETY: whatever was made from the domain held an `Arc` of it.
        unsafe { sys::uct_md_close(self.handle) }
    }
}

impl Device {
    /// The values of some of the transport's `UCX_` settings, as `KEY=value` words.
    pub(crate) fn describe_settings(&self, keys: &[&CStr]) -> Result<String, Failure> {
        let settings = self.settings()?;
        let words = keys
            .iter()
            .filter_map(|key| Some(format!("{}={}", key.to_string_lossy(), settings.get(key)?)));
        Ok(words.collect::<Vec<_>>().join(" "))
    }

    pub(super) fn settings(&self) -> Result<Settings, Failure> {
        let (transport, mut config) = (c_string(&self.transport), null_mut());
        // SAFETY: the domain is open and the name is terminated.
        attempt(|| unsafe {
            let domain = self.domain.handle;
            sys::uct_md_iface_config_read(domain, transport.as_ptr(), null(), null(), &mut config)
        })?;
        let mut settings = Settings(config.cast());
        for &(key, value) in self.tuning.iter().filter(|(key, _)| !is_set_by_user(key)) {
            settings.set(key, value);
        }
        Ok(settings)
    }
}

/// A configuration bundle of UCT.
pub(super) struct Settings(pub(super) *mut c_void);

fn is_set_by_user(key: &CStr) -> bool {
    let bare = key.to_bytes().splitn(2, |&byte| byte == b'_').last().unwrap_or_default();
    let mut names = std::env::vars_os().map(|(name, _)| name.into_encoded_bytes());
    names.any(|name| name.starts_with(b"UCX_") && name.ends_with(bare))
}

impl Settings {
    /// A key that this version of UCX lacks is ignored.
    fn set(&mut self, key: &CStr, value: &CStr) {
        // SAFETY: the bundle is live, and UCT copies the value.
        unsafe { sys::uct_config_modify(self.0, key.as_ptr(), value.as_ptr()) };
    }

    fn get(&self, key: &CStr) -> Option<String> {
        let mut value = [0; 64];
        // SAFETY: the bundle is live, and UCT writes no more than it is told to.
        let status = unsafe { sys::uct_config_get(self.0, key.as_ptr(), value.as_mut_ptr(), 63) };
        (status == sys::UCS_OK).then(|| name_in(&value))
    }
}

impl Drop for Settings {
    fn drop(&mut self) {
        // SAFETY: the bundle is ours; what was opened with it keeps its own copy.
        unsafe { sys::uct_config_release(self.0) }
    }
}

/// For names that came from UCT, which hold no NUL.
pub(super) fn c_string(name: &str) -> CString {
    CString::new(name).unwrap_or_default()
}
