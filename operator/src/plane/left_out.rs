//! Which routes a limit has no room for, on the way from the pass that leaves them out to their status and the metrics.

use std::collections::HashMap;

use flaregate_shared::model::route::Route;
use flaregate_shared::routing::{LeftOut, PlaneId};
use parking_lot::Mutex;

use crate::control::Pass;

/// The reason of such a route's `Accepted` condition.
pub const LEFT_OUT: &str = "LeftOut";
/// The reason of the event on its plane's owner.
pub const ROUTES_LEFT_OUT: &str = "RoutesLeftOut";

/// What is missing from each plane's document, or from each plane's table.
pub struct Omissions {
    /// Which of the two, for the metric.
    from: &'static str,
    planes: Mutex<HashMap<PlaneId, LeftOut>>,
}

impl Omissions {
    pub fn new(from: &'static str) -> Self {
        Self { from, planes: Mutex::default() }
    }

    /// Why the route is left out, if it is. None until the plane has published in this process.
    pub fn of(&self, plane: &PlaneId, route: &Route) -> Option<Option<String>> {
        Some(self.planes.lock().get(plane)?.get(&(route.kind, route.key.clone())).cloned())
    }

    pub fn has_any(&self, plane: &PlaneId) -> bool {
        self.planes.lock().get(plane).is_some_and(|left_out| !left_out.is_empty())
    }

    /// Records what has been published, and wakes the routes whose status says otherwise.
    pub fn record(&self, pass: &Pass, plane: &PlaneId, new: &LeftOut) {
        let context = &pass.context;
        context.metrics.routes_left_out(pass.kind, &pass.key, self.from, Some(new.len()));
        let earlier = self.planes.lock().insert(plane.clone(), new.clone());
        let old = earlier.unwrap_or_else(|| {
            let snapshot = context.cache.read();
            let routes = snapshot.routes_on(plane.gateways(&snapshot).into_iter().map(|gateway| &gateway.key));
            let marked = routes.filter(|route| route.status_mentions(LEFT_OUT));
            marked.map(|route| ((route.kind, route.key.clone()), String::new())).collect()
        });
        let changed = old.keys().chain(new.keys()).filter(|route| old.get(route) != new.get(route));
        changed.for_each(|(kind, key)| context.controllers.wake(*kind, key));
    }

    pub fn forget(&self, pass: &Pass, plane: &PlaneId) {
        pass.context.metrics.routes_left_out(pass.kind, &pass.key, self.from, None);
        let old = self.planes.lock().remove(plane).unwrap_or_default();
        old.keys().for_each(|(kind, key)| pass.context.controllers.wake(*kind, key));
    }
}

/// One sentence for the plane's owner, if any route is left out.
pub fn describe_left_out(left_out: &LeftOut) -> Option<String> {
    let ((kind, key), why) = left_out.first_key_value()?;
    Some(format!("there is no room for {} of its routes, such as {kind} {key}: {why}", left_out.len()))
}
