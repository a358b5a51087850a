//! Pools' names as the bars show them. Gardener's are long, and differ only near their ends.

use crate::model::pool::PoolId;

/// Labels of one width, which is at most `room`. They name the namespace only if the run is about several.
pub fn labels(pools: &[&PoolId], spans_namespaces: bool, room: usize) -> Vec<String> {
    let label = |pool: &&PoolId| {
        let (namespace, name) = (&*pool.place.namespace, pool.short_name());
        // Every shoot's namespace starts with this.
        let place = if spans_namespaces { namespace.trim_start_matches("shoot--") } else { pool.kind.short() };
        format!("{place}/{name}")
    };
    let whole: Vec<String> = pools.iter().map(label).collect();
    let width = whole.iter().map(|label| label.chars().count()).max().unwrap_or_default().min(room);
    let cut = |ending: usize| -> Vec<String> { whole.iter().map(|label| fit(label, width, ending)).collect() };
    // The zone is at the end, so that gets the larger part, and more of it or less if two labels would be alike.
    let usual_ending = width * 2 / 3;
    let endings = (usual_ending..width).chain((0..usual_ending).rev());
    endings.map(cut).find(|labels| are_distinct(labels)).unwrap_or_else(|| cut(usual_ending))
}

/// Pads a label to the width, or leaves out its middle and keeps this many characters of its end.
fn fit(label: &str, width: usize, ending: usize) -> String {
    let length = label.chars().count();
    if length <= width {
        return format!("{label:width$}");
    }
    let start = label.chars().take(width.saturating_sub(ending + 1));
    start.chain(['…']).chain(label.chars().skip(length - ending)).collect()
}

fn are_distinct(labels: &[String]) -> bool {
    labels.iter().collect::<std::collections::BTreeSet<_>>().len() == labels.len()
}

/// Shortens Gardener's names in a message beside the pool's label. Of the pool's own sets and machines, only what follows
/// the pool's name is left. A suggested command stays as it is.
pub fn shorten_names(pool: &PoolId, text: &str) -> String {
    if pool.short_name() == pool.name {
        return text.to_owned();
    }
    let (prose, commands) = text.split_at(text.find('`').unwrap_or(text.len()));
    let (any_pool, own_object) = (format!("mcd/{}-", pool.place.namespace), format!("{}-", pool.name));
    prose.replace(&any_pool, "mcd/").replace(&own_object, "…") + commands
}
