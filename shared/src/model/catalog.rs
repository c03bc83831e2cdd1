//! Every rule: its stable id, what breaking it leads to, and its line in `docs/reference/rules.md`.

use crate::Severity;

macro_rules! rules {
    ($($section:literal { $($name:ident = $id:literal, $severity:ident, $summary:literal;)* })*) => {
        #[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
        pub enum Rule {
            $($($name,)*)*
        }

        impl Rule {
            pub const ALL: &[Self] = &[$($(Self::$name,)*)*];

            pub fn id(self) -> &'static str {
                match self { $($(Self::$name => $id,)*)* }
            }

            /// The severity before any exception softens it.
            pub(crate) fn severity(self) -> Severity {
                match self { $($(Self::$name => Severity::$severity,)*)* }
            }

            #[cfg(test)]
            fn section(self) -> &'static str {
                match self { $($(Self::$name => $section,)*)* }
            }

            #[cfg(test)]
            fn summary(self) -> &'static str {
                match self { $($(Self::$name => $summary,)*)* }
            }
        }
    };
}

rules! {
    "Any kind" {
        MissingGrant = "missing-grant", Refuse, "A reference crosses namespaces and no ReferenceGrant permits it. The message holds the grant.";
        ReferenceSyntax = "reference-syntax", Refuse, "A reference gives a name or namespace that no object can have.";
        AnnotationValue = "annotation-value", Refuse, "A known `cfgate.io/*` annotation has a value that it does not take.";
        DnsName = "dns-name", Refuse, "A hostname, zone or TXT prefix is no DNS name, or an ownership record would be too long. Letter case, a final dot, the apex, wildcards and Unicode are fine.";
        NoAccount = "no-account", Refuse, "A tunnel or an Access `cloudflareRef` has neither `accountId` nor `accountName`.";
        AdoptFromLivingOwner = "adopt-from-living-owner", Refuse, "`cfgate.io/adopt-from` names an object that still exists in this cluster.";
        MissingObject = "missing-object", Warn, "A referenced object does not exist yet. Secrets are not looked for.";
        ProtectionMisspelt = "protection-misspelt", Refuse, "An annotation is nearly `cfgate.io/access-policies` or `cfgate.io/access-required`, or one of those is a label or is not on a route. A route that is stored with it answers 503.";
        UnknownAnnotation = "unknown-annotation", Warn, "A `cfgate.io/*` annotation is unknown; the nearest known one is named.";
        NoEffect = "no-effect", Warn, "A field or annotation is deprecated, ignored, or on a kind that does not read it.";
        UnusualId = "unusual-id", Warn, "An account or zone id is not 32 hexadecimal digits.";
    }
    "CloudflareDNS" {
        TxtPrefixChanged = "txt-prefix-changed", Refuse, "The TXT prefix in force changes: it is edited, set where the default applied, or dropped. This holds with ownership records disabled too.";
        DnsTarget = "dns-target", Refuse, "Both or neither of `tunnelRef` and `externalTarget` are set, or `externalTarget` comes without `cloudflare`.";
        DuplicateZone = "duplicate-zone", Refuse, "A zone is listed twice.";
        HostnameOutsideZones = "hostname-outside-zones", Refuse, "An explicit hostname is in no listed zone, by whole labels.";
        HostnameConflict = "hostname-conflict", Refuse, "Explicit entries for one hostname still differ after inheritance.";
        RecordValue = "record-value", Refuse, "A target does not fit the record type, or a CNAME points at itself.";
        Ttl = "ttl", Refuse, "A TTL is from 2 to 59.";
        TargetTemplate = "target-template", Refuse, "A target holds an unknown template, or the tunnel's template with no `tunnelRef`.";
        AnnotationFilter = "annotation-filter", Refuse, "`annotationFilter` has a key that no annotation can have.";
        BroadAdoption = "broad-adoption", Warn, "`cfgate.io/adopt-existing` on a CloudflareDNS lets any later route take over any unmarked record in its zones.";
        DeepSubdomain = "deep-subdomain", Warn, "A hostname, listed or of a route, is more than one label below its zone, which Universal SSL does not cover.";
        UnproxiedTunnel = "unproxied-tunnel", Warn, "A record for a tunnel, listed or of a route, is not proxied, so it leads nowhere.";
        ProxiedPrivateAddress = "proxied-private-address", Warn, "A proxied record points at a private address.";
        SharedHostname = "shared-hostname", Warn, "Another CloudflareDNS lists the same hostname. The first keeps the record.";
        NamespaceSelector = "namespace-selector", Warn, "`namespaceSelector` has a name or label that no namespace can have.";
        NoHostnameSource = "no-hostname-source", Warn, "There are no explicit entries and route discovery is off.";
    }
    "CloudflareTunnel" {
        OriginClash = "origin-clash", Refuse, "h2c is combined with HTTP/2 or https, or a route asks for a CA pool that its tunnel lacks. Routes are judged once merged with the tunnel's defaults.";
        FallbackTarget = "fallback-target", Refuse, "cloudflared would reject `fallbackTarget`, or crash on it: `hello_world` with `http2Origin` does that to the default image. A status must be 200 or more.";
        ConnectorSetting = "connector-setting", Refuse, "A connector setting cannot work: a bad label, a label that the operator owns, a timeout out of range, a resource that is unknown, no quantity or above its limit, an image, toleration, spread constraint, priority class or CA pool Secret that no pod can have, an argument or variable that would expose a token or break the probes, a volume that is no ConfigMap, Secret or emptyDir, or a security context outside the `restricted` level.";
        ConnectorArgument = "connector-argument", Refuse, "An item of `extraArgs` would keep cloudflared from starting, or undo one of the operator's arguments. The operator leaves a stored one out.";
        TunnelIdentity = "tunnel-identity", Refuse, "`spec.tunnel` has neither `name` nor `id`. An `id` with no consent to adopt the tunnel is a warning.";
        SharedTunnel = "shared-tunnel", Warn, "Another CloudflareTunnel has the same name in the same account. The first keeps the tunnel.";
        TunnelIdentityChanged = "tunnel-identity-changed", Warn, "The name, id or account of an existing tunnel is edited.";
        OpenFallback = "open-fallback", Warn, "`fallbackTarget` lets visitors choose the destination.";
        PrivateNetwork = "private-network", Refuse, "An entry of `privateNetworks` has both or neither of `cidr` and `hostname`, a malformed one, or `virtualNetwork` beside a hostname.";
        PrivateNetworkNotAllowed = "private-network-not-allowed", Refuse, "An entry of `privateNetworks` is outside the ranges, domains or namespaces of `controller.privateNetworks`.";
        PrivateNetworkEverything = "private-network-everything", Warn, "`privateNetworks` has `0.0.0.0/0` or `::/0`.";
        RoutesAffected = "routes-affected", Warn, "The tunnel's settings leave attached routes unserved, or them or its fallback answering 503.";
    }
    "CloudflareAccessPolicy" {
        AccessRuleKeys = "access-rule-keys", Refuse, "A rule has no key, or several.";
        AccessRuleValue = "access-rule-value", Refuse, "A rule has a bad CIDR, country code, address or domain, lacks an id, or is `false`.";
        UndeclaredToken = "undeclared-token", Refuse, "A rule names a token that is not in `serviceTokens`.";
        BypassWithIdentity = "bypass-with-identity", Refuse, "A `bypass` policy has a rule that needs a login.";
        ServiceAuthWithoutToken = "service-auth-without-token", Refuse, "A `non_identity` policy selects neither by service token nor by address or country.";
        ServiceToken = "service-token", Refuse, "Two service tokens share a name or a Secret, or a duration is out of range.";
        ApprovalGroup = "approval-group", Refuse, "An approval group has no approvers, fewer than it needs, or one that is no email address.";
        SessionDuration = "session-duration", Refuse, "The `sessionDuration` of a policy or application is out of range.";
        AccountChanged = "account-changed", Refuse, "A policy or application names or inherits another account than the one that it was created in.";
        AllowEveryone = "allow-everyone", Warn, "An `allow` or `non_identity` policy includes everyone.";
        NeverMatches = "never-matches", Warn, "A rule cannot have its intended effect: several values under `require`, or a service token in an `allow` policy.";
    }
    "CloudflareAccessApplication" {
        PolicyPrecedence = "policy-precedence", Refuse, "`policyRefs` give a precedence on only some entries, or repeat one.";
        DuplicatePolicy = "duplicate-policy", Refuse, "`policyRefs` name a policy twice. An omitted namespace is the object's own.";
        AccessTarget = "access-target", Refuse, "Both or neither of `targetRef` and `targetRefs` are set.";
        AccessPath = "access-path", Refuse, "A path does not start with `/`, or has a query, a fragment, white space or two `*` in a segment.";
        PublicPath = "public-path", Refuse, "A public path is no plain prefix or is the whole host, there are more than 16, or no hostname is protected whole.";
        AccessPathMatch = "access-path-match", Refuse, "A targeted rule matches by regular expression, and `application.path` does not replace it.";
        TooManyTargets = "too-many-targets", Refuse, "The targets come to more than 64 pairs of hostname and path.";
        ApplicationSetting = "application-setting", Refuse, "Settings that Cloudflare rejects: `optionsPreflightBypass` with `corsHeaders`, `autoRedirectToIdentity` without exactly one provider, or a bad header name.";
        RefusedByAccess = "refused-by-access", Refuse, "`corsHeaders` has origins without methods, methods without origins, or credentials for every origin; `customDenyMessage` is over 75 characters; or `serviceAuth401Redirect` is set and no linked policy is `non_identity`.";
        MixedAccounts = "mixed-accounts", Refuse, "Credentials are inherited, and the targets' tunnels are in different accounts.";
        EmptyTarget = "empty-target", Warn, "A target has no hostname yet, or lacks the named section.";
        NothingToInherit = "nothing-to-inherit", Warn, "There is no `cloudflareRef`, and a target leads to no tunnel yet.";
        PolicyInOtherAccount = "policy-in-other-account", Warn, "A linked policy is in another account.";
        HostnameNotAdmitted = "hostname-not-admitted", Warn, "A target names a hostname that no listener admits for it, or that another namespace protects. That hostname gets no application.";
        WildcardDepth = "wildcard-depth", Warn, "An application protects `*.example.com`, which in Access is one label, and a route also serves deeper names such as `a.b.example.com`. Those get no login. The route gets the warning too.";
        SharedDomain = "shared-domain", Warn, "Another application protects the same hostname and path. Cloudflare allows one.";
    }
    "GatewayClassConfig, GatewayConfig and ExternalBackend" {
        PlaneSetting = "plane-setting", Refuse, "`accountId` is not 32 lower-case hexadecimal digits, `replicas` comes with `autoscaling`, or `maxReplicas` is below `minReplicas`. The CRDs enforce these too.";
        TooManyConnectors = "too-many-connectors", Refuse, "`replicas` or `maxReplicas` is above 25, the most connectors that Cloudflare lets a tunnel have.";
        TunnelTaken = "tunnel-taken", Refuse, "A CloudflareTunnel manages the tunnel. For a dedicated plane, whose token only the operator reads: also a class or another namespace serves it, and `allowSharedTunnels` is off.";
        ExternalBackend = "external-backend", Refuse, "An ExternalBackend's host, port or path cannot go into a URL.";
        Destination = "destination", Refuse, "An ExternalBackend, or an ExternalName behind the proxy, is a cluster name, or a private address outside `controller.allowedDestinations` (`--allow-destination`).";
        ForeignImage = "foreign-image", Warn, "`image` names cloudflare-tunnel-gateway-controller's proxy. The default image runs in its place.";
    }
    "Ingress" {
        IngressClass = "ingress-class", Refuse, "The `parameters` of an IngressClass of ours name no Gateway in a namespace. A warning if the Gateway is not ours.";
        NginxRestriction = "nginx-restriction", Refuse, "An annotation of ingress-nginx restricts access, or is a snippet that may. An Ingress that is stored with one answers 503.";
        NginxBehaviour = "nginx-behaviour", Warn, "An annotation of ingress-nginx changes what becomes of requests, and is not read.";
        IngressCatchAll = "ingress-catch-all", Warn, "A default backend or a rule without a host is not served where other namespaces may have hosts.";
        IngressWildcard = "ingress-wildcard", Warn, "A wildcard host covers more than one label, because the tunnel has no proxy.";
        IngressPathPattern = "ingress-path-pattern", Warn, "A path looks like a regular expression or a glob, and is matched as it is written.";
    }
    "TCPRoute" {
        TcpHostname = "tcp-hostname", Refuse, "`cfgate.io/hostname` is missing or a wildcard. With a parent that is not ours, a warning.";
        BrowserSsh = "browser-ssh", Refuse, "SSH in the browser is asked for without `origin-protocol: ssh`, without a login, for a target that is no TCPRoute, or with a policy that is neither `allow` nor `deny`.";
        TcpWithoutLogin = "tcp-without-login", Warn, "The route asks for no login, so anyone who has cloudflared can connect.";
    }
    "Deletion" {
        DeletionProtected = "deletion-protected", Refuse, "The object has `cfgate.io/deletion-protection`. While the webhook is down, it can be deleted.";
        DeletionUnpublishes = "deletion-unpublishes", Warn, "A Gateway or a CloudflareTunnel serves routes. The message counts their hostnames.";
    }
    "Gateway API" {
        RouteFeature = "route-feature", Refuse, "A route needs the proxy and its CloudflareTunnel lacks `spec.proxy`: it is a GRPCRoute, matches on method, header or query, or has filters, timeouts, retries, an ExternalBackend or several weighted backends. With a parent that may serve it, a warning.";
        RouteValue = "route-value", Refuse, "A rule has a filter, a match type, a field of a match or session persistence that flaregate lacks, or a header or duration that is malformed. With a parent that is not ours, a warning.";
        GrpcOverQuic = "grpc-over-quic", Refuse, "A GRPCRoute's tunnel is pinned to QUIC, which loses trailers. With a parent that is not ours, a warning.";
        HostnameNotOwned = "hostname-not-owned", Refuse, "Hostname ownership is on, and a route has no hostname, or one outside its namespace's suffix.";
        ParametersKind = "parameters-kind", Warn, "A class or Gateway names parameters of a kind that is not read, or a `cf.k8s.lex.la` class names none.";
        DataPlaneQuota = "data-plane-quota", Warn, "Older Gateways hold all of the namespace's `maxDataPlanesPerNamespace`.";
        ListenerSetNotAllowed = "listener-set-not-allowed", Warn, "A ListenerSet is outside its Gateway's `allowedListeners`.";
        RouteKindConflict = "route-kind-conflict", Warn, "An HTTPRoute and a GRPCRoute share a hostname on one listener, or a TCPRoute and any other route share one on a tunnel. The older one is served.";
        BackendTls = "backend-tls", Warn, "A BackendTLSPolicy loses to an older one, or a certificate is named by a kind that is not read.";
        RouteRegex = "route-regex", Refuse, "A pattern is not valid in Go's RE2 syntax, or costs too much to compile. With a parent that is not ours, a warning.";
        RoutePath = "route-path", Refuse, "A path cannot be matched exactly, such as one with an encoded slash. With a parent that is not ours, a warning.";
        RoutePathGlob = "route-path-glob", Warn, "An Exact or PathPrefix path holds `*`, which is matched as that character.";
        BackendKind = "backend-kind", Refuse, "A backend is neither a Service nor an ExternalBackend. With a parent that is not ours, or of a `cf.k8s.lex.la` class, a warning.";
        ExternalNameService = "external-name-service", Refuse, "A backend is an ExternalName Service, and those are not allowed. With a parent that is not ours, a warning.";
        H2cOnStockImage = "h2c-on-stock-image", Refuse, "A route needs h2c, and its tunnel runs the stock cloudflared image.";
        AccessRequiredWildcard = "access-required-wildcard", Refuse, "An Access-required route has a wildcard hostname.";
        TunnelOverload = "tunnel-overload", Refuse, "A change would push a tunnel over its rule or size limit, or past its connectors' memory limit. A warning if room is made at the cost of a namespace that takes more.";
        TooLarge = "too-large", Refuse, "The spec or the metadata holds more than 50,000 values, or a route has more than 20,000 matches on all its hostnames and listeners. An Ingress may have 256 hosts, and 2,048 pairs of host and path.";
        GatewayWithoutTunnel = "gateway-without-tunnel", Warn, "A Gateway has no `cfgate.io/tunnel-ref`.";
        IdleListener = "idle-listener", Warn, "A listener admits no route, because of its protocol, kinds or selector, or a conflict.";
        RouteNotAttached = "route-not-attached", Warn, "No listener admits the route, or its Gateway has no tunnel to use.";
        HostnameNotServed = "hostname-not-served", Warn, "Listeners take some of a route's hostnames and not this one, as `*.example.com` does not take `example.com`.";
        RouteWithoutHostname = "route-without-hostname", Warn, "Neither the route nor its listeners name a hostname, so nothing is published.";
        BackendPort = "backend-port", Warn, "A backend's Service has no such TCP port, or none that can be dialled.";
        GrpcTrailers = "grpc-trailers", Warn, "A backend speaks h2c or gRPC, and its tunnel may connect over QUIC, which loses the status of every gRPC call.";
        RouteShadowed = "route-shadowed", Warn, "Two routes have the same hostname and match, so one loses on precedence.";
        RoutesDisagree = "routes-disagree", Warn, "Two routes ask for different proxying or TTLs for one hostname, so its record is left as it is.";
        RouteOutsideZones = "route-outside-zones", Warn, "A route's hostname is outside the zones of every CloudflareDNS that discovers the route.";
        TargetBroken = "target-broken", Warn, "An edit to a route leaves an application's target unresolved, as when the targeted rule is renamed or becomes a regular expression.";
        LoginBorrowed = "login-borrowed", Warn, "A route asks for no login, and another route's `cfgate.io/access-policies` protects its hostname. It becomes public when that route is deleted.";
        LoginRemoved = "login-removed", Warn, "An edit takes `cfgate.io/access-policies` off the only route that protects a hostname.";
        AccessRequiredUnmet = "access-required-unmet", Warn, "The required application, as it is written, cannot vouch for the route, which will answer 503.";
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_generated;

    #[test]
    fn generated_rule_page_is_current() {
        let mut page = String::from(
            "# Rules\n\n<!-- Generated from the rule catalog by `make crds`. -->\n\n\
             The webhook and `flaregate-webhook check` apply these rules, and the operator reports a broken one in the\n\
             object's conditions. [Admission](../concepts/admission.md) says when a refusal is only a warning.\n",
        );
        for rules in Rule::ALL.chunk_by(|a, b| a.section() == b.section()) {
            page += &format!("\n## {}\n\n| Rule | Verdict | When |\n|---|---|---|\n", rules[0].section());
            for rule in rules {
                let verdict = if rule.severity() == Severity::Refuse { "refuse" } else { "warn" };
                page += &format!("| `{}` | {verdict} | {} |\n", rule.id(), rule.summary());
            }
        }
        assert_generated("docs/reference/rules.md", &page);
    }
}
