//! Who gives way when a limit is passed: each time the newest object of the namespace that takes the most.

use std::collections::{BTreeMap, BinaryHeap};

use kube::api::ObjectMeta;

use crate::model::object::by_seniority;

/// What one object takes of a limit.
pub struct Share<'a, T> {
    pub id: T,
    pub metadata: &'a ObjectMeta,
    pub weight: usize,
    /// What it still takes once it is left out.
    pub residue: usize,
}

#[derive(Debug, PartialEq)]
pub enum Cut<'a, T> {
    Object(T),
    /// A namespace that has nothing left but residue, and still takes the most.
    Residue(&'a str),
}

/// Every cut, in the order in which to make them until the rest fits. An object that is over `most` by itself goes
/// first, so that it does not take the newer ones of its namespace with it.
pub fn cuts<T>(mut shares: Vec<Share<'_, T>>, most: usize) -> Vec<Cut<'_, T>> {
    shares.retain(|share| share.weight > 0);
    shares.sort_by(|a, b| (a.weight > most).cmp(&(b.weight > most)).then_with(|| by_seniority(a.metadata, b.metadata)));
    let mut namespaces: BTreeMap<&str, (usize, Vec<_>)> = BTreeMap::new();
    for (position, share) in shares.into_iter().enumerate() {
        let (total, own) = namespaces.entry(share.metadata.namespace.as_deref().unwrap_or_default()).or_default();
        *total += share.weight;
        own.push((position, share));
    }
    // Of two that take the same, the one with the newer object gives way.
    let next = |own: &[(usize, Share<'_, T>)]| own.last().map(|(position, _)| *position);
    let mut heaviest = BinaryHeap::from_iter(namespaces.iter().map(|(name, (total, own))| (*total, next(own), *name)));
    let mut cuts = Vec::new();
    while let Some((total, _, name)) = heaviest.pop() {
        let Some((_, own)) = namespaces.get_mut(name) else { continue };
        match own.pop() {
            Some((_, Share { id, weight, residue, .. })) => {
                heaviest.push((total - weight + residue.min(weight), next(own), name));
                cuts.push(Cut::Object(id));
            }
            None => cuts.extend((total > 0).then_some(Cut::Residue(name))),
        }
    }
    cuts
}
