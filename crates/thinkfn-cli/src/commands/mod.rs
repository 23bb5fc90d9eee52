pub(crate) mod agent;
pub(crate) mod cache;
pub(crate) mod call;
pub(crate) mod crew;
pub(crate) mod doctor;
pub(crate) mod map;
pub(crate) mod runs;
