//! `mcmctl manifest`.

/// Print the fence policy or the RBAC roles, for kubectl to apply
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # Once for each cluster that has pools under Gardener or a guard
  mcmctl manifest fence-policy | kubectl apply -f -

  # The roles and two service accounts, for the pools of one namespace
  mcmctl manifest rbac -n shoot--dev--web | kubectl apply -f -")]
pub struct Args {
    /// What to print
    name: Name,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Name {
    /// The admission policy that keeps the controller from rolling a pool which mcmctl holds or guards
    FencePolicy,
    /// The least rights for each way of using mcmctl
    Rbac,
}

impl Args {
    pub fn text(&self, namespace: Option<&str>) -> String {
        let manifest = match self.name {
            Name::FencePolicy => include_str!("../../../docs/deploy/fence-policy.yaml"),
            Name::Rbac => include_str!("../../../docs/deploy/rbac.yaml"),
        };
        match namespace {
            // The quotes keep a name such as `123` or `no` a string.
            Some(namespace) => manifest.replace("namespace: machines", &format!("namespace: \"{namespace}\"")),
            None => manifest.to_owned(),
        }
    }
}
