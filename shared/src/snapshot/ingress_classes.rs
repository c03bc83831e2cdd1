//! Which Gateway an IngressClass leads to, and which classes lead to a Gateway.

use std::cmp::Reverse;

use super::Snapshot;
use crate::model::ingress::IngressClass;
use crate::model::object::created;
use crate::model::route::Route;
use crate::{Key, Kind};

impl Snapshot {
    /// The class that an Ingress means by `key`. Of several defaults it is the newest, which the API server picks too.
    pub fn ingress_class_meant_by(&self, key: &Key) -> Option<&IngressClass> {
        if *key != IngressClass::unnamed() {
            return self.ingress_class(key).map(|class| &**class);
        }
        let defaults = self.ingress_classes().filter(|(_, class)| class.is_default);
        defaults.min_by_key(|(key, class)| (Reverse(created(&class.metadata)), *key)).map(|(_, class)| &**class)
    }

    /// The same, if it is ours.
    pub(super) fn our_ingress_class(&self, key: &Key) -> Option<&IngressClass> {
        self.ingress_class_meant_by(key).filter(|class| self.answers_to(class))
    }

    pub fn answers_to(&self, class: &IngressClass) -> bool {
        self.settings.controllers().any(|(_, name)| name == class.controller)
    }

    /// The class of an Ingress of ours.
    pub fn class_of(&self, route: &Route) -> Option<&IngressClass> {
        route
            .parent_keys()
            .find(|(kind, _)| *kind == Kind::IngressClass)
            .and_then(|(_, key)| self.our_ingress_class(key))
    }

    /// Each parent by which a route asks for the listeners of a Gateway or ListenerSet: itself, and its IngressClasses.
    pub fn ways_to(&self, kind: Kind, key: &Key) -> Vec<(Kind, Key)> {
        let leads_here = |class: &Key| {
            kind == Kind::Gateway && self.our_ingress_class(class).is_some_and(|it| it.gateway.as_ref() == Ok(key))
        };
        let classes = self.ingress_classes().map(|(class, _)| class.clone()).chain([IngressClass::unnamed()]);
        classes.filter(leads_here).map(|class| (Kind::IngressClass, class)).chain([(kind, key.clone())]).collect()
    }
}
