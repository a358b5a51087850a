//! The images that the sandbox's machines boot. A class is named after its image, or as Gardener would name it.

use crate::model::objects::template::stable_hash;

/// The Nodes of this image are Ready, and no Pod but a DaemonSet's starts on them.
pub const BAD_CLASS: &str = "pods-never-ready";

/// On this image such a Pod runs for a few seconds, crashes, and is started again.
pub const CRASHING_CLASS: &str = "pods-crash";
/// On this image the Pods of DaemonSets crash in the same way, and all others run.
pub const DAEMON_CRASHING_CLASS: &str = "daemons-crash";
/// Its kubelet registers a taint that no template shows.
pub const TAINTED_CLASS: &str = "tainted";
/// Each has a class of its name in every cluster that the sandbox builds.
pub const IMAGES: [&str; 12] = [
    "v0",
    "v1",
    "v2",
    "v3",
    "never-ready",
    "quota",
    "flaps",
    "stuck-drain",
    BAD_CLASS,
    CRASHING_CLASS,
    DAEMON_CRASHING_CLASS,
    TAINTED_CLASS,
];

/// Gardener names a class after its deployment, and five hexadecimal digits of a hash of the worker pool's settings.
pub fn gardener_class(deployment: &str, image: &str) -> String {
    format!("{deployment}-{:05x}", stable_hash(&[image]) & 0xf_ffff)
}

pub fn image_of(class: &str) -> &str {
    let Some((deployment, _)) = class.rsplit_once('-') else { return class };
    IMAGES.into_iter().find(|image| gardener_class(deployment, image) == class).unwrap_or(class)
}
