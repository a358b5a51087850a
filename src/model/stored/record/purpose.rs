//! Why a rollout began.

use serde::{Deserialize, Serialize};

use super::options::Options;
use crate::model::stored::format::is_default;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Purpose {
    /// To a new template, or to new machines of the same one.
    Update {
        /// Someone else gave the deployment the target's class, and the controller began the rollout.
        #[serde(default, skip_serializing_if = "is_default")]
        by_controller: bool,
    },
    /// A `--restart` without an ID.
    Restart {
        /// It has taken the place of such an update, and kept its class.
        #[serde(default, skip_serializing_if = "is_default")]
        by_controller: bool,
    },
    /// To an earlier revision.
    Rollback {
        /// It was given its revision, so a bare `rollback` is not the same command again.
        #[serde(default, skip_serializing_if = "is_default")]
        revision_given: bool,
    },
    /// The reversal of an unfinished rollout.
    Abort {
        /// Why that rollout failed, if it was `--on-failure=rollback` that turned it around.
        #[serde(default, skip_serializing_if = "is_default")]
        failure: Option<String>,
        /// Set if it undoes an update of Gardener's: that update's options, which apply again afterwards.
        #[serde(default, skip_serializing_if = "is_default")]
        update_options: Option<Box<Options>>,
    },
}

impl Purpose {
    /// An update that mcmctl has been asked for.
    pub const UPDATE: Self = Self::Update { by_controller: false };
    /// An abort that a person has asked for, and that puts the old template back.
    pub const ABORT: Self = Self::Abort { failure: None, update_options: None };

    pub fn is_by_controller(&self) -> bool {
        matches!(self, Self::Update { by_controller: true } | Self::Restart { by_controller: true })
    }

    /// Notes that the class which an update or a restart leads to is not of mcmctl's choosing.
    pub fn credit_to_controller(&mut self) {
        if let Self::Update { by_controller } | Self::Restart { by_controller } = self {
            *by_controller = true;
        }
    }

    pub fn is_rollback(&self) -> bool {
        matches!(self, Self::Rollback { .. })
    }
}
